"""Finds the colour of bare glass, which many scanners leave grey or tinted."""

import torch

_SIDE = 4
_DARKEST, _MOST_TINT, _MOST_UNEVEN = 185, 25, 24
_BRIGHTEST_SHARE = 0.001
_NEARLY_WHITE, _PLATEAU, _PLATEAU_SHARE = 15, 8, 0.05  # grey levels, and a share of all squares


class Glass:
    """Counts the small squares that are bright, flat and nearly grey, by their brightness."""

    def __init__(self) -> None:
        self._sums = torch.zeros(256, 4, dtype=torch.float64)  # red, green, blue and their count
        self._squares = 0

    def update(self, tile: torch.Tensor) -> None:
        """Take in bytes of shape (3, H, W). Whole rows and columns of 255 are padding."""
        darkest = tile.amin(dim=0)
        if darkest.numel() and darkest.amax() == 255:
            tile = tile[:, darkest.amin(dim=1) < 255][:, :, darkest.amin(dim=0) < 255]
        rows, columns = (side // _SIDE for side in tile.shape[1:])
        whole = tile[:, : rows * _SIDE, : columns * _SIDE].reshape(3, rows, _SIDE, columns, _SIDE)
        squares = whole.permute(2, 4, 0, 1, 3).reshape(_SIDE**2, 3, rows * columns)
        means, green = squares.float().mean(dim=0), squares[:, 1]
        is_glass = (green.amax(dim=0) - green.amin(dim=0) <= _MOST_UNEVEN) & (
            (means.amin(dim=0) >= _DARKEST) & (means.amax(dim=0) - means.amin(dim=0) <= _MOST_TINT)
        )
        colours = means[:, is_glass].T.cpu().double()
        counted = torch.cat([colours, torch.ones_like(colours[:, :1])], dim=1)
        self._sums.index_add_(0, colours.mean(dim=1).round().long(), counted)
        self._squares += rows * columns

    def white(self) -> tuple[float, ...]:
        """The mean of the brightest of them, a thousandth of all squares; 255 if they are fewer.

        Nearly white squares may be the faintest tissue, unless there are many of them.
        """
        brightest = self._sums.flip(0).cumsum(dim=0)
        shares = brightest[:, 3] / max(self._squares, 1)
        level = int((shares < _BRIGHTEST_SHARE).sum())
        if level > 255 or (level < _NEARLY_WHITE and shares[level + _PLATEAU] < _PLATEAU_SHARE):
            return (255,) * 3
        return tuple((brightest[level, :3] / brightest[level, 3]).round().tolist())

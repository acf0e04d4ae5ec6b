"""Safe folder names for case ids."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

_LONGEST = 120
# Dots that would hide a folder, climb out of its parent, or take the name of a table.
_UNSAFE_DOT = re.compile(r"^\.|\.$|\.(?=(csv|json)$)", re.IGNORECASE)


def folder_names(ids: Sequence[str]) -> dict[str, str]:
    """A folder name for each id: the id itself where that is safe, and else percent-encoded.

    Names that are too long, or differ only in letter case, end in a digest of their id, so that
    they stay apart on every file system.
    """
    escaped = {text: _UNSAFE_DOT.sub("%2E", quote(text, safe="")) for text in ids}
    uses = Counter(name.lower() for name in escaped.values())
    return {
        text: name
        if len(name) <= _LONGEST and uses[name.lower()] == 1
        else f"{name[:_LONGEST]}+{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        for text, name in escaped.items()
    }

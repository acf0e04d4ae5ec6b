// The three kinds of viewer. Each can `centre` on a row's lesion, and `show` a scan with overlays.
"use strict";

const numbersIn = (text) => text.split(",").map(Number);

function sliceViewer() {
  const marker = document.getElementById("marker");
  return {
    centre(row) {
      [marker.style.left, marker.style.top] = numbersIn(row.dataset.position).map((at) => `${100 * at}%`);
      marker.hidden = false;
    },
    show(scan, overlays) {
      for (const image of document.querySelectorAll("#slice img")) {
        image.hidden = image.dataset.scan !== String(scan) && !overlays.includes(image.dataset.overlay);
      }
    },
  };
}

function thumbnailViewer() {
  const fallback = document.getElementById("fallback");
  fallback.hidden = false;
  for (const control of document.querySelectorAll("#channel, #zoom")) control.disabled = true;
  return {
    centre: (row) => fallback.firstElementChild.replaceChildren(row.querySelector(".thumbnail").cloneNode(true)),
    show: (scan, overlays) => fallback.classList.toggle("bare", !overlays.length),
  };
}

async function volumeViewer(canvas) {
  const ZOOM = 3;
  const nv = new niivue.Niivue({
    isRadiologicalConvention: true,
    sagittalNoseLeft: true,
    isOrientationTextVisible: false, // The page marks the sides itself, at a readable size.
    isNearestInterpolation: true,
    crosshairColor: [0.45, 0.75, 1, 0.55],
    crosshairWidthUnit: "mm",
    crosshairGap: 30,
    dragAndDropEnabled: false,
    viewModeHotKey: "",
    clipPlaneHotKey: "",
    cycleClipPlaneHotKey: "",
    loadingText: "",
    logLevel: "error",
  });
  await nv.attachToCanvas(canvas, false);

  async function load(source, options) {
    const url = await (await fetch(source.textContent)).arrayBuffer();
    const volume = await niivue.NVImage.loadFromUrl({ url, name: "volume.nii.gz", ...options });
    return Object.assign(volume, { cal_min: 0, cal_max: 255 });
  }

  // Volumes are unpacked when they are first shown.
  const scans = [...document.querySelectorAll("script[data-scan]")];
  const loaded = new Map();
  function volumeOf(name) {
    if (!loaded.has(name)) loaded.set(name, name in scans ? load(scans[name], { colormap: "gray" }) : overlay(name));
    return loaded.get(name);
  }

  function overlay(name) {
    const { stops, opacity } = document.querySelector(`input[value=${name}]`).dataset;
    const rows = JSON.parse(stops);
    const [I, R, G, B] = [0, 1, 2, 3].map((part) => [part && rows[0][part], ...rows.map((row) => row[part])]);
    nv.addColormap(name, { R, G, B, A: I.map((level) => level && 255), I });
    return load(document.querySelector(`script[data-overlay=${name}]`), { colormap: name, opacity: Number(opacity) });
  }

  function redraw() {
    const scale = document.getElementById("zoom").checked ? ZOOM : 1;
    const at = nv.frac2mm(nv.scene.crosshairPos).slice(0, 3);
    nv.opts.crosshairWidth = 0.4 / scale;
    nv.setPan2Dxyzmm([...at.map((mm) => (scale > 1 ? -mm * scale : 0)), scale]);
  }
  document.getElementById("zoom").addEventListener("change", redraw);

  nv.addVolume(await volumeOf(0));
  redraw();
  // The same shares as in style.css, where the sides are marked.
  nv.setCustomLayout([
    { sliceType: niivue.SLICE_TYPE.AXIAL, position: [0, 0, 0.6, 1] },
    { sliceType: niivue.SLICE_TYPE.CORONAL, position: [0.6, 0, 0.4, 0.5] },
    { sliceType: niivue.SLICE_TYPE.SAGITTAL, position: [0.6, 0.5, 0.4, 0.5] },
  ]);

  let latest = 0;
  return {
    nv,
    centre(row) {
      nv.scene.crosshairPos = numbersIn(row.dataset.position);
      redraw();
    },
    // Of the lesions whose box holds a clicked voxel of the mask, the smallest is the likeliest.
    async rowAtCrosshair(rows) {
      const at = nv.scene.crosshairPos;
      const voxel = nv.frac2vox(at);
      for (const [name, kind] of [["mask", "lesion"], ["candidates", "candidate"]]) {
        if (!loaded.has(name) || !(await volumeOf(name)).getValue(...voxel)) continue;
        const around = rows.filter((row) => {
          const corners = numbersIn(row.dataset.corners);
          return row.dataset.kind === kind && [0, 1, 2].every((n) => corners[n] <= at[n] && at[n] <= corners[n + 3]);
        });
        return around.sort((a, b) => a.cells[1].dataset.sort - b.cells[1].dataset.sort)[0];
      }
    },
    async show(scan, overlays) {
      const request = ++latest;
      const volumes = await Promise.all([scan, ...overlays].map(volumeOf));
      if (request !== latest) return;
      nv.volumes = volumes;
      [nv.back, ...nv.overlays] = volumes;
      nv.updateGLVolume();
    },
  };
}

async function openViewer() {
  const canvas = document.querySelector("#viewer canvas");
  if (!canvas) return sliceViewer();
  return document.createElement("canvas").getContext("webgl2") ? volumeViewer(canvas) : thumbnailViewer();
}

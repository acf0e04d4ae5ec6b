// Keeps the decisions in the browser's storage, and downloads those of all SCANS as a CSV file.
"use strict";

const decisions = (() => {
  const unsaved = new Map();
  const keyOf = (scan) => `mstk:${scan.fingerprint}:${scan.id}`;

  function of(scan) {
    let stored = unsaved.get(keyOf(scan));
    try {
      stored ??= localStorage.getItem(keyOf(scan));
    } catch {
      // Storage is switched off, which `change` reports.
    }
    return { lesion: {}, candidate: {}, mask: "", finished: false, ...JSON.parse(stored ?? "{}") };
  }

  // It reads anew each time, so that two tabs of one scan do not undo each other.
  function change(scan, edit) {
    const made = of(scan);
    edit(made);
    try {
      localStorage.setItem(keyOf(scan), JSON.stringify(made));
      unsaved.delete(keyOf(scan));
    } catch {
      if (!unsaved.size) alert("This browser does not store decisions. Download them before you leave the page.");
      unsaved.set(keyOf(scan), JSON.stringify(made));
    }
  }

  function progress(scan) {
    const made = of(scan);
    const count = Object.keys(made.lesion).length;
    if (made.mask) return "edited mask";
    if (made.finished || (count && count === scan.lesions)) return "done";
    return count + Object.keys(made.candidate).length ? `${count} of ${scan.lesions}` : "";
  }

  function rowsOf(scan) {
    const made = of(scan);
    const rows = ["lesion", "candidate"].flatMap((kind) =>
      Object.entries(made[kind]).map(([number, decision]) => [kind, number, decision, ""]),
    );
    if (made.finished) rows.push(["scan", "", "accept", ""]);
    if (made.mask) rows.push(["mask", "", "replace", made.mask]);
    return rows.map((row) => [scan.id, ...row, scan.fingerprint]);
  }

  // The apostrophe makes a spreadsheet show the text instead of running it. mstk removes it.
  const cell = (text) => `"${text.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;

  document.getElementById("download").addEventListener("click", () => {
    const rows = SCANS.flatMap(rowsOf);
    if (!rows.length) return alert("There are no decisions yet.");
    const lines = ["id,kind,number,decision,mask,fingerprint", ...rows.map((row) => row.map(cell))];
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\n"), "\n"], { type: "text/csv" }));
    link.download = "decisions.csv";
    link.click();
  });

  return { of, change, progress };
})();

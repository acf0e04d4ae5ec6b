// Shows how far each scan's review has come. The rows start out in the order of SCANS.
"use strict";

{
  const cells = [...document.querySelectorAll("#scans .progress")];
  const show = () => SCANS.forEach((scan, row) => (cells[row].textContent = decisions.progress(scan)));
  show();
  for (const event of ["pageshow", "storage"]) window.addEventListener(event, show);
}

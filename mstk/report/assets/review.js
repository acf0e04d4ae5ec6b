// A scan's page: choosing lesions, and deciding on them by keyboard or mouse.
"use strict";

let viewer;

{
  const byId = (id) => document.getElementById(id);
  const { id, fingerprint } = document.querySelector("header").dataset;
  const place = SCANS.findIndex((each) => each.id === JSON.parse(id) && each.fingerprint === fingerprint);
  const scan = SCANS[place];
  const rows = () => [...document.querySelectorAll("tr[data-kind]")];
  const switches = [...document.querySelectorAll("input[name=overlay]")].reverse();
  let chosen = null;
  let isBare = false;

  function choose(row) {
    if (!row) return;
    chosen?.removeAttribute("aria-current");
    chosen = row;
    row.setAttribute("aria-current", "true");
    row.scrollIntoView({ block: "nearest" });
    viewer?.centre(row);
  }

  const step = (by) => choose(rows()[rows().indexOf(chosen) + by]);

  function decide(row, decision) {
    if (!row) return;
    // JSON leaves out what is undefined, which takes a decision back.
    decisions.change(scan, (made) => (made[row.dataset.kind][row.dataset.number] = decision));
    showDecisions();
  }

  function showDecisions() {
    const made = decisions.of(scan);
    for (const row of rows()) {
      const decision = made[row.dataset.kind][row.dataset.number] ?? "";
      if (row.dataset.decision === decision) continue;
      row.dataset.decision = row.querySelector(".decision").dataset.sort = decision;
      for (const button of row.querySelectorAll("button")) button.ariaPressed = button.value === decision;
    }
    const count = (kind, decision) => Object.values(made[kind]).filter((each) => each === decision).length;
    byId("progress").textContent = made.mask
      ? "The edited mask replaces these decisions"
      : `${Object.keys(made.lesion).length} of ${scan.lesions} decided: ` +
        `${count("lesion", "reject")} rejected, ${count("candidate", "accept")} added`;
    byId("finished").checked = made.finished;
    if (document.activeElement !== byId("mask")) byId("mask").value = made.mask;
  }

  function showImages() {
    const overlays = switches.filter((each) => each.checked && !isBare).map((each) => each.value);
    document.body.classList.toggle("with-truth", overlays.includes("truth"));
    document.body.classList.toggle("bare", isBare);
    return viewer?.show(byId("channel")?.selectedIndex ?? 0, overlays);
  }

  function decideAndGoOn(decision) {
    decide(chosen, decision);
    // It stops at the end of a table, since accepting means another thing in the next.
    choose(chosen?.nextElementSibling);
  }

  const KEYS = {
    a: () => decideAndGoOn("accept"),
    r: () => decideAndGoOn("reject"),
    u: () => decide(chosen, undefined),
    n: () => step(1),
    arrowdown: () => step(1),
    p: () => step(-1),
    arrowup: () => step(-1),
    o: () => ((isBare = !isBare), showImages()),
    z: () => byId("zoom")?.click(),
  };

  document.addEventListener("keydown", (event) => {
    const key = event.key?.toLowerCase();
    const isTyping = event.target.matches("input[type=text]");
    if (isTyping && ["escape", "enter"].includes(key)) event.target.blur();
    if (!Object.hasOwn(KEYS, key) || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    // A key that is held down must not decide on lesions that nobody has seen.
    if (!(event.repeat && "ar".includes(key))) KEYS[key]();
  });

  document.querySelector(".list").addEventListener("click", (event) => {
    const row = event.target.closest("tr[data-kind]");
    const decision = event.target.closest(".decision button")?.value;
    choose(row);
    document.activeElement.blur(); // Otherwise Space would press the button again, from any row.
    if (decision) decide(row, row.dataset.decision === decision ? undefined : decision);
  });

  byId("to-misses")?.addEventListener("click", () => choose(document.querySelector("#candidates tbody tr")));
  byId("viewer").addEventListener("click", async () => {
    const row = await viewer?.rowAtCrosshair?.(rows());
    if (row !== chosen) choose(row);
  });
  for (const control of [...switches, byId("channel")]) {
    control?.addEventListener("change", () => ((isBare = false), showImages()));
  }
  byId("finished").addEventListener("change", (event) => {
    decisions.change(scan, (made) => (made.finished = event.target.checked));
  });
  byId("mask").addEventListener("input", (event) => {
    // Windows copies a path with quotes around it.
    decisions.change(scan, (made) => (made.mask = event.target.value.trim().replace(/^"(.*)"$/, "$1")));
    showDecisions();
  });
  for (const event of ["pageshow", "storage"]) window.addEventListener(event, showDecisions);
  for (const [link, other] of [["previous", SCANS[place - 1]], ["next", SCANS[place + 1]]]) {
    if (other) byId(link).href = `../${other.url}`;
  }

  showDecisions();
  choose(rows().find((row) => !row.dataset.decision) ?? rows()[0]);
  openViewer().then(async (opened) => {
    viewer = opened;
    await showImages();
    if (chosen) viewer.centre(chosen);
    document.body.dataset.ready = "true";
  });
}

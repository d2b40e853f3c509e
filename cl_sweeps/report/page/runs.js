// One run in a dialog: its scores, curves and settings. The page's address names the run that is open.

const dialog = document.getElementById("run");
const dialogBody = document.getElementById("run-body");

const caption = (text) => html("p", { class: "caption" }, text);

function seedLinks(id, runs, open) {
  const links = runs.map((run) => {
    const text = run.status === "done" ? run.seed : `${run.seed} (${run.status})`;
    const link = html("a", { href: `#${id}/${run.seed}`, "aria-current": run === open }, text);
    link.addEventListener("click", (event) => {
      event.preventDefault();
      location.replace(link.href); // so that one step back closes the dialog
    });
    return link;
  });
  return html("nav", { class: "seeds", "aria-label": "Seeds" }, html("span", {}, "Seed"), ...links);
}

/** The run's row of its section's table of runs, and that table's definitions. */
function scoresOf(address) {
  for (const table of tables.filter(({ block }) => block.dataset.table === "runs")) {
    const row = table.elements.find((element) => element.cells[0].firstChild.getAttribute("href") === address);
    if (!row) continue;
    const [numbers, texts] = [html("dl", { class: "scores" }), html("dl", { class: "facts" })];
    table.headings.forEach((heading, column) => {
      const cell = row.cells[column];
      if (["condition", "seed"].includes(heading.dataset.name) || MISSING.includes(cell.textContent)) return;
      const entry = [html("dt", {}, heading.textContent), html("dd", { class: cell.className }, cell.textContent)];
      (cell.hasAttribute("data-v") ? numbers : texts).append(html("div", {}, ...entry));
    });
    const definitions = table.block.querySelector(".definitions").cloneNode(true);
    const folded = html("details", {}, html("summary", {}, "What these scores mean"), definitions);
    return numbers.children.length ? [numbers, folded, texts] : [texts];
  }
}

function curvesOf(run, condition) {
  if (run.status !== "done") return [];
  const width = dialogBody.clientWidth;
  const explained =
    "Each weighted term and their total. A point is the mean over the steps around it. " +
    "Dashed lines mark the changes of task.";
  const absent = "This run took no steps, or its history is not in the store.";
  return [
    html("h3", {}, "Loss"),
    ...(run.losses ? [...lossCurves(run.losses, width), caption(explained)] : [caption(absent)]),
    html("h3", {}, "Accuracy"),
    accuracyChart(run, width),
    caption(`The mean ${condition.split} accuracy over the tasks that are scored so far, in percent. Higher is better.`),
  ];
}

function settingsList(condition, run) {
  const entry = (setting, attributes) => {
    const [name, value] = nameAndValue(setting);
    return html("div", attributes, html("dt", {}, name), html("dd", {}, value));
  };
  const named = condition.settings.filter((place) => condition.named.includes(place));
  const others = condition.settings.filter((place) => !condition.named.includes(place));
  return html(
    "dl",
    { class: "settings" },
    ...named.map((place) => entry(data.settings[place], { class: "named" })),
    entry(`seed=${run.seed}`, {}),
    ...others.map((place) => entry(data.settings[place], {})),
  );
}

async function followAddress() {
  const hash = location.hash;
  const { id, seed, condition } = addressed(hash);
  if (!condition) return dialog.close();
  const runs = await unpacked(condition.runs).json();
  if (hash !== location.hash) return; // another was asked for meanwhile
  const run = runs.find((one) => one.seed === seed) ?? runs.find((one) => one.status === "done") ?? runs[0];
  const changesSeed = dialog.open;
  document.getElementById("run-title").textContent = condition.title;
  if (!dialog.open) dialog.showModal(); // first, since the charts need its width
  dialogBody.replaceChildren(
    caption(`${condition.label} · ${condition.section}`),
    seedLinks(id, runs, run),
    ...scoresOf(`#${id}/${run.seed}`),
    ...curvesOf(run, condition),
    html("h3", {}, "Settings"),
    caption("Those in bold are in the condition’s name, or were chosen by a search."),
    settingsList(condition, run),
  );
  if (changesSeed) dialogBody.querySelector("[aria-current=true]").focus();
  else dialog.scrollTop = 0;
}

dialog.addEventListener("close", () => {
  if (addressed(location.hash).condition) history.replaceState(null, "", location.href.split("#")[0]);
});
dialog.addEventListener("click", (event) => {
  if (event.target === dialog) dialog.close(); // a click beside it
});
addEventListener("hashchange", followAddress);
followAddress();

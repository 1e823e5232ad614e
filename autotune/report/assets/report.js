// Shows the problem, device and view that the address names: #problem=0&device=1&view=explore.

const opened = { problem: null, data: null, content: null, device: null };

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const address = (place) => `#${new URLSearchParams(place)}`;

function wanted() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const whole = (name) => Math.max(Number.parseInt(asked.get(name), 10) || 0, 0);
  const problem = Math.min(whole("problem"), $("problem").length - 1);
  return { problem, device: whole("device"), view: asked.get("view") };
}

const applies = (device) => device == null || Number(device) === opened.device;
const chartsOf = (key) => (opened.data.charts[key] ?? []).filter((chart) => applies(chart.device));

function fill(section) {
  const key = section.dataset.section;
  const content = opened.content.querySelector(`[data-for="${key}"]`)?.cloneNode(true);
  for (const part of content?.querySelectorAll("[data-device]") ?? []) {
    if (!applies(part.dataset.device)) part.remove();
  }
  section.querySelector(".content").replaceChildren(content ?? "");
  for (const old of section.querySelectorAll(".js-plotly-plot")) Plotly.purge(old);
  section.querySelector(".charts")?.replaceChildren();
  section.hidden = !content?.children.length && !chartsOf(key).length;
}

// Plotly needs a chart's width, so a view's charts are drawn when it is first shown.
async function draw(section) {
  const holder = section.querySelector(".charts");
  if (!holder || holder.children.length) return;
  const charts = chartsOf(section.dataset.section);
  const figures = charts.map(({ title, small }) =>
    element("figure", { className: small ? "small" : "" }, element("figcaption", {}, title), element("div")),
  );
  holder.append(...figures);
  for (const [number, { data, layout }] of charts.entries()) {
    await plot(figures[number].lastChild, data, layout);
  }
}

async function show() {
  const place = wanted();
  if (place.problem !== opened.problem) {
    const template = $(`problem-${place.problem}`);
    const data = await unpack(template.dataset.packed);
    Object.assign(opened, { problem: place.problem, data, content: template.content, device: null });
    $("device").replaceChildren(...data.devices.map(({ name }) => new Option(name)));
  }
  place.device = Math.min(place.device, opened.data.devices.length - 1);
  if (place.device !== opened.device) {
    opened.device = place.device;
    document.querySelectorAll("[data-section]").forEach(fill);
  }
  $("problem").selectedIndex = place.problem;
  $("device").selectedIndex = place.device;

  const links = [...document.querySelectorAll("nav a")];
  for (const link of links) {
    const sections = [...$(link.dataset.view).querySelectorAll("[data-section]")];
    link.hidden = sections.length > 0 && sections.every((section) => section.hidden);
    link.href = address({ ...place, view: link.dataset.view });
  }
  const current = links.find((link) => link.dataset.view === place.view && !link.hidden) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    $(link.dataset.view).hidden = link !== current;
  }
  const view = $(current.dataset.view);
  for (const section of [$("headline"), ...view.querySelectorAll("[data-section]")]) await draw(section);
  if (view.id === "explore") await explore(opened.data.devices, place.device);
  for (const chart of view.querySelectorAll(".js-plotly-plot")) {
    if (chart.firstChild.querySelector("svg").clientWidth !== chart.clientWidth) await Plotly.Plots.resize(chart);
  }
  document.body.dataset.shown = `${place.problem} ${place.device} ${view.id}`;
}

// One change at a time, so that a slow problem cannot be drawn over a later choice.
let showing = Promise.resolve();
const refresh = () => (showing = showing.then(show).catch(console.error));

function go(change) {
  const view = document.querySelector("nav [aria-current]")?.dataset.view ?? "explore";
  location.hash = address({ ...wanted(), view, ...change });
}

const collator = new Intl.Collator(undefined, { numeric: true });

function compareCells(one, other, sign) {
  const [a, b] = [one.dataset.number, other.dataset.number];
  if (a !== undefined && b !== undefined) return sign * (a - b);
  // In a column of numbers, cells without one stay at the bottom.
  if (a !== undefined || b !== undefined) return a === undefined ? 1 : -1;
  return sign * collator.compare(one.textContent, other.textContent);
}

document.addEventListener("click", ({ target }) => {
  const heading = target.closest(".sortable th");
  if (!heading) return;
  const [sign, column, body] = [nextOrder(heading), heading.cellIndex, heading.closest("table").tBodies[0]];
  body.append(...[...body.rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], sign)));
});
$("all")?.querySelector("tbody").addEventListener("click", ({ target }) => {
  const [title, name] = [...target.closest("tr").cells].map((cell) => cell.textContent);
  const problem = [...$("problem").options].findIndex((option) => option.textContent === title);
  const devices = [...$(`problem-${problem}`).content.querySelectorAll("[data-name]")];
  go({ problem, device: devices.findIndex((part) => part.dataset.name === name), view: "explore" });
});
$("problem").onchange = () => go({ problem: $("problem").selectedIndex });
$("device").onchange = () => go({ device: $("device").selectedIndex });
addEventListener("hashchange", refresh);
refresh();

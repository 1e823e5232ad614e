// Linked views of one device's configurations: parallel coordinates, points and a table.
// Rows are in the order of rank. Filters, counts and the table use all of them; the two charts draw
// a sample of a large space, and a fresh one of whatever is selected.
"use strict";

const MOST_DRAWN = 1000;
const PAGE_ROWS = 12;
const FAILED = -0.08; // Where a failure lies on the axis of performance.

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
// Plotly reads tags in a label.
const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text, most) => label(text.length > most ? `${text.slice(0, most - 1)}…` : text);
const percent = (share) => `${share < 1 ? Math.min(100 * share, 99.9).toFixed(1) : 100}%`;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function plot(holder, data, layout, config = {}) {
  const axis = (own) => ({ automargin: true, zeroline: false, gridcolor: "#e9edf1", ...own });
  const look = { font: { family: "system-ui, sans-serif", color: "#1d2329" }, hovermode: "closest" };
  const frame = { height: 320, margin: { l: 10, r: 10, t: 24, b: 10 } };
  const axes = { xaxis: axis(layout.xaxis), yaxis: axis(layout.yaxis) };
  // Only buttons that need no network.
  const tools = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "autoScale2d"]] };
  return Plotly.react(holder, data, { ...look, ...frame, ...layout, ...axes }, { ...tools, ...config });
}

function nextOrder(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const sibling of heading.parentNode.cells) sibling.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  return sign;
}

// The best tenth of the sample is taken whole, and the rest evenly over the ranks.
function thinned(rows) {
  if (rows.length <= MOST_DRAWN) return rows;
  const best = MOST_DRAWN / 10;
  const step = (rows.length - 1 - best) / (MOST_DRAWN - 1 - best);
  return Array.from({ length: MOST_DRAWN }, (_, n) => rows[n < best ? n : best + Math.round((n - best) * step)]);
}

// A column has a number for each row (undefined if it has none), and a text for it.
function columnsOf(devices, device) {
  const own = devices[device];
  const valid = own.shares.length;
  const column = (name, at, format, more) => {
    const text = (row) => (at(row) == null ? "–" : format(at(row)));
    return { name, at, text, ...more };
  };
  const figure = (value) => String(Number(value.toPrecision(4)));
  const duration = (ms) => (ms < 1 ? `${figure(1000 * ms)} µs` : `${figure(ms)} ms`);
  const rank = column("rank", (row) => (row < valid ? row + 1 : undefined), count);
  const value = column(own.objective, (row) => own.values[row], own.objective === "time" ? duration : figure);
  // The axis leaves room above the best, for a brush to start in.
  const low = own.failures.length ? FAILED : Math.min(Math.floor(10 * own.shares.at(-1)) / 10, 0.9);
  const tenths = Array.from({ length: 11 }, (_, n) => [n / 10, `${10 * n}%`]).filter(([at], n) => at >= low && (low >= 0.5 || n % 2 === 0));
  const share = {
    name: "of the best",
    fan: 0,
    span: [low, 1 + 0.05 * (1 - low)],
    ticks: [...tenths, ...(own.failures.length ? [[FAILED, "failed"]] : [])],
    at: (row) => own.shares[row] ?? FAILED,
    text: (row) => (row < valid ? percent(own.shares[row]) : own.failures[row - valid]),
  };
  const parameters = own.parameters.map(({ name, texts, literals, places }) => {
    const room = 0.07 * texts.length;
    const axis = { span: [-room, texts.length - 1 + room], ticks: [...texts.entries()], fan: Math.min(0.6 * room, 0.25) };
    return column(name, (row) => places[row], (place) => texts[place], { texts, literals, ...axis });
  });
  const others = devices.filter((other) => other !== own).map(({ name, keys, shares }) => {
    let byKey;
    const at = (row) => (byKey ??= new Map(keys.map((key, n) => [key, shares[n]]))).get(own.keys[row]);
    return column(`on ${name}`, at, percent, { isShare: true });
  });
  const measures = own.measures.map(({ name, values }) => column(name, (row) => values[row], figure));
  return { rank, value, share, parameters, others, measures };
}

class Explorer {
  constructor(devices, device) {
    this.device = devices[device];
    const { rank, value, share, parameters, others, measures } = columnsOf(devices, device);
    Object.assign(this, { value, share, parameters, sort: null, page: 0 });
    this.rows = Array.from({ length: this.device.shares.length + this.device.failures.length }, (_, n) => n);
    this.axes = [...parameters, share];
    this.columns = [rank, value, share, ...parameters, ...others.slice(0, 7)];
    this.choices = [...others, ...parameters, ...measures, rank];
    this.ranges = new Map(); // From an axis to the ranges that are kept of it.
    this.box = null;
    const listeners = { changed: () => this.update(), pointed: (row) => this.point(row) };
    this.parallel = new ParallelAxes(this.axes, this.ranges, listeners);
    this.wire();
  }

  wire() {
    $("against").replaceChildren(...this.choices.map(({ name }) => new Option(name)));
    $("against").onchange = () => this.keep(null);
    $("clear").onclick = () => {
      this.ranges.clear();
      this.keep(null);
    };
    $("previous").onclick = () => this.drawTable(this.page - 1);
    $("next").onclick = () => this.drawTable(this.page + 1);
    const headings = this.columns.map((column) => {
      const parts = column.name.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]);
      const heading = element("th", { scope: "col" }, element("button", {}, ...parts));
      heading.onclick = () => {
        this.sort = { column, sign: nextOrder(heading) };
        this.sortTable();
      };
      return heading;
    });
    const filters = this.columns.map((column) => {
      if (!column.texts) return element("th");
      const options = ["any", ...column.texts].map((text) => new Option(text));
      column.filter = element("select", { ariaLabel: `Filter by ${column.name}` }, ...options);
      column.filter.onchange = () => {
        const place = column.filter.selectedIndex - 1;
        this.ranges.set(column, place < 0 ? [] : [[place - 0.25, place + 0.25]]);
        this.update();
      };
      return element("th", {}, column.filter);
    });
    $("configurations").tHead.replaceChildren(element("tr", {}, ...headings), element("tr", {}, ...filters));
  }

  async start() {
    await this.update();
    const listeners = {
      plotly_hover: ({ points }) => this.point(points[0].customdata),
      plotly_unhover: () => this.point(null),
      plotly_selected: (event) => event?.range && this.keep(event.range),
    };
    for (const [name, listener] of Object.entries(listeners)) {
      $("points").removeAllListeners(name);
      $("points").on(name, listener);
    }
  }

  keep(box) {
    this.box = box;
    return this.update();
  }

  allows(axis, number) {
    const ranges = this.ranges.get(axis) ?? [];
    return !ranges.length || ranges.some(([low, high]) => low - axis.fan <= number && number <= high + axis.fan);
  }

  async update() {
    const across = this.choices[$("against").selectedIndex];
    const inside = (number, ends) => Math.min(...ends) <= number && number <= Math.max(...ends);
    const limited = this.axes.filter((axis) => this.ranges.get(axis)?.length);
    this.selected = this.rows.filter(
      (row) =>
        limited.every((axis) => this.allows(axis, axis.at(row))) &&
        (!this.box || (inside(this.spread(across, row), this.box.x) && inside(this.share.at(row), this.box.y))),
    );
    this.describe(limited);
    this.sortTable();
    const drawn = thinned(this.selected);
    const chosen = new Set(this.selected);
    const rest = thinned(this.rows).filter((row) => !chosen.has(row));
    // Against another device, its own best configurations matter as much as this one's.
    const theirs = across.isShare ? this.selected.filter((row) => across.at(row) >= 0.8) : [];
    const points = [...new Set([...drawn, ...thinned(theirs)])];
    await Promise.all([this.parallel.draw(drawn, rest), this.drawPoints(across, points, rest)]);
  }

  describe(limited) {
    const clauses = [];
    for (const axis of this.parameters) {
      const places = [...axis.texts.keys()].filter((place) => this.allows(axis, place));
      const kept = places.map((place) => axis.literals[place]);
      axis.filter.options[0].text = kept.length < axis.texts.length ? `${kept.length} kept` : "any";
      axis.filter.selectedIndex = kept.length === 1 ? places[0] + 1 : 0;
      if (kept.length === 1) clauses.push(`${axis.name} == ${kept[0]}`);
      else if (kept.length < axis.texts.length) clauses.push(`${axis.name} in (${kept.join(", ")})`);
    }
    // The text is for pasting into a shell. Within single quotes, that expands nothing.
    const text = clauses.join(" and ");
    const quoted = /["$`\\!]/.test(text) ? `'${text.replaceAll("'", "'\\''")}'` : `"${text}"`;
    $("where").textContent = text && `--where ${quoted}`;
    $("count").textContent = `${count(this.selected.length)} of ${count(this.rows.length)} configurations`;
    $("clear").disabled = !limited.length && !this.box;
    const sampled = this.selected.length > MOST_DRAWN;
    $("thinned").textContent = sampled ? "The charts draw a sample of so large a selection: its best, and some of every rank." : "";
  }

  // Points with one value stand side by side, each in a place of its own.
  spread(column, row) {
    return column.texts ? column.at(row) + 0.6 * (((1e4 * Math.abs(Math.sin(row + 1))) % 1) - 0.5) : column.at(row);
  }

  drawPoints(across, drawn, rest) {
    const tip = (row) =>
      [this.value, this.share, ...(across.texts ? [] : [across]), ...this.parameters]
        .map((column) => `${short(column.name, 40)}: <b>${short(column.text(row), 40)}</b>`)
        .join("<br>");
    const points = (all, color, more) => {
      const rows = all.filter((row) => row < this.device.shares.length);
      const place = { x: rows.map((row) => this.spread(across, row)), y: rows.map(this.share.at) };
      const marker = { color, size: this.rows.length > 200 ? 5 : 8, opacity: 0.65 };
      return { ...place, mode: "markers", marker, customdata: rows, text: rows.map(tip), hoverinfo: "text", ...more };
    };
    const start = { marker: { color: "#1d2329", symbol: "square-open", size: 10 }, name: "default", showlegend: true };
    const data = [
      points(rest, "#d5dade", { showlegend: false, hoverinfo: "skip" }),
      points(drawn, this.device.colour, { showlegend: false }),
      points(this.device.default === null ? [] : [this.device.default], "", start),
    ];
    const ticks = across.ticks?.filter((_, n) => n % Math.ceil(across.ticks.length / 12) === 0);
    const named = ticks && { tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, text]) => short(text, 14)) };
    const scale = named ?? (across.isShare ? { tickformat: ".0%" } : {});
    const xaxis = { title: { text: short(across.name, 40) }, ...scale };
    const yaxis = { title: { text: "Share of the best" }, tickformat: ".0%", range: [...this.share.span] };
    const legend = { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" };
    const layout = { xaxis, yaxis, legend, height: 370, dragmode: "select", hoverlabel: { align: "left", bgcolor: "white" } };
    return plot($("points"), data, layout, { displayModeBar: false });
  }

  sortTable() {
    this.listed = this.selected;
    if (this.sort) {
      const { column, sign } = this.sort;
      const keys = Float64Array.from(this.rows, (row) => (column.at(row) == null ? Number.MAX_VALUE : sign * column.at(row)));
      this.listed = [...this.selected].sort((a, b) => keys[a] - keys[b]);
    }
    this.drawTable(0);
  }

  drawTable(page) {
    const pages = Math.max(Math.ceil(this.listed.length / PAGE_ROWS), 1);
    this.page = page;
    const rows = this.listed.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS).map((row) => {
      const cells = this.columns.map((column) => element("td", {}, column.text(row)));
      if (row === this.device.default) cells[0].prepend("default, ");
      return element("tr", { onmouseenter: () => this.point(row), onmouseleave: () => this.point(null) }, ...cells);
    });
    $("configurations").tBodies[0].replaceChildren(...rows);
    $("page").textContent = `Page ${count(page + 1)} of ${count(pages)}`;
    $("previous").disabled = page === 0;
    $("next").disabled = page === pages - 1;
  }

  // Trace the configuration under the pointer, and spell it out.
  point(row) {
    this.parallel.trace(row);
    const columns = row === null ? [] : [...this.columns.slice(0, 3), ...this.parameters];
    $("pointed").textContent = columns.map((column) => `${column.name}: ${column.text(row)}`).join(" · ");
  }
}

let explorer = null;

async function explore(devices, device) {
  if (explorer?.device === devices[device]) return;
  explorer = new Explorer(devices, device);
  await explorer.start();
}

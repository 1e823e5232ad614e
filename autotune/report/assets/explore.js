// Linked views of one device's configurations: parallel coordinates, points and a table.
// Rows are in the order of rank. Filters, counts and the table use all of them; the two charts draw
// a sample of a large space, and a fresh one of whatever is selected.
"use strict";

const MOST_DRAWN = 1500;
const PAGE_ROWS = 12;
const FAILED = -0.08; // Where a failure lies on the axis of performance.
const MARGIN = { l: 90, r: 70, t: 60, b: 16 };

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
  const share = {
    name: "of the best",
    at: (row) => own.shares[row] ?? FAILED,
    text: (row) => (row < valid ? percent(own.shares[row]) : own.failures[row - valid]),
  };
  const parameters = own.parameters.map(({ name, texts, literals, places }) =>
    column(name, (row) => places[row], (place) => texts[place], { texts, literals }),
  );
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
    const listen = (chart, name, handler) => {
      chart.removeAllListeners(name);
      chart.on(name, handler);
    };
    // Brushing and dragging an axis both end here.
    listen($("lines"), "plotly_restyle", () => {
      const dimensions = $("lines").data[0].dimensions;
      this.axes = dimensions.map(({ name }) => [...this.parameters, this.share][name]);
      dimensions.forEach(({ constraintrange: kept }, number) => {
        this.ranges.set(this.axes[number], kept?.length ? (Array.isArray(kept[0]) ? kept : [kept]) : []);
      });
      setTimeout(() => this.update());
    });
    listen($("points"), "plotly_hover", ({ points }) => this.trace(points[0].customdata));
    listen($("points"), "plotly_unhover", () => this.trace(null));
    listen($("points"), "plotly_selected", (event) => event?.range && this.keep(event.range));
  }

  keep(box) {
    this.box = box;
    return this.update();
  }

  allows(axis, number) {
    const ranges = this.ranges.get(axis) ?? [];
    return !ranges.length || ranges.some(([low, high]) => low - 1e-9 <= number && number <= high + 1e-9);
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
    await Promise.all([this.drawLines(this.box ? drawn : [...drawn, ...rest]), this.drawPoints(across, points, rest)]);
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

  ticks({ texts }, most) {
    const step = Math.ceil(texts.length / most);
    return { tickvals: [...texts.keys()], ticktext: texts.map((text, n) => (n % step ? " " : short(text, 14))) };
  }

  span(axis) {
    if (axis.texts) return [0, axis.texts.length - 1];
    // There is room above the best, for a brush to start in.
    const low = this.device.failures.length ? FAILED : Math.min(Math.floor(10 * this.device.shares.at(-1)) / 10, 0.9);
    return [low, 1 + 0.05 * (1 - low)];
  }

  // Lines with one value fan out by their performance, or the best would hide all others. They
  // stay within the quarter step that a brush takes in around a value.
  height(axis, row) {
    if (!axis.texts) return axis.at(row);
    const steps = axis.texts.length - 1;
    return axis.at(row) + Math.min(0.2, 0.1 * steps) * (Math.max(this.share.at(row), 0) - axis.at(row) / steps);
  }

  drawLines(rows) {
    // An axis with named ticks snaps a brush to them, so that of performance has none.
    const dimensions = this.axes.map((axis) => ({
      name: String([...this.parameters, this.share].indexOf(axis)),
      label: short(axis.name, 26),
      values: rows.map((row) => this.height(axis, row)),
      range: this.span(axis),
      constraintrange: this.ranges.get(axis)?.length ? this.ranges.get(axis) : undefined,
      ...(axis.texts ? this.ticks(axis, 18) : { tickformat: ".0%" }),
    }));
    const colorscale = [[0, "#f0dfb4"], [0.6, "#7cc0bd"], [0.9, "#2f7fb0"], [1, "#10265c"]];
    const line = { color: rows.map(this.share.at), cmin: this.span(this.share)[0], cmax: 1, colorscale };
    const widest = 7 * Math.max(...dimensions.map((dimension) => dimension.label.length));
    const look = { labelangle: widest * this.axes.length > $("lines").clientWidth ? -15 : 0, rangefont: { size: 1, color: "rgba(0,0,0,0)" } };
    const fonts = { labelfont: { size: 12 }, tickfont: { size: 11 } };
    const data = { type: "parcoords", dimensions, line, unselected: { line: { color: "#d5dade", opacity: 0.25 } } };
    return plot($("lines"), [{ ...data, ...look, ...fonts }], { height: 320, margin: MARGIN }, { displayModeBar: false });
  }

  // Points with one value stand side by side, each in a place of its own.
  spread(column, row) {
    return column.texts ? column.at(row) + 0.6 * (((row * 0.618034) % 1) - 0.5) : column.at(row);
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
      points(rest, "#d5dade", { showlegend: false }),
      points(drawn, this.device.colour, { showlegend: false }),
      points(this.device.default === null ? [] : [this.device.default], "", start),
    ];
    const scale = across.texts ? this.ticks(across, 12) : across.isShare ? { tickformat: ".0%" } : {};
    const xaxis = { title: { text: short(across.name, 40) }, ...scale };
    const yaxis = { title: { text: "Share of the best" }, tickformat: ".0%", range: this.span(this.share) };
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
      return element("tr", { onmouseenter: () => this.trace(row), onmouseleave: () => this.trace(null) }, ...cells);
    });
    $("configurations").tBodies[0].replaceChildren(...rows);
    $("page").textContent = `Page ${count(page + 1)} of ${count(pages)}`;
    $("previous").disabled = page === 0;
    $("next").disabled = page === pages - 1;
  }

  // Plotly cannot pick out one line, so the configuration under the pointer is drawn over it.
  trace(row) {
    const width = $("lines").clientWidth - MARGIN.l - MARGIN.r;
    const height = $("lines").clientHeight - MARGIN.t - MARGIN.b - 4;
    const corners = (row === null ? [] : this.axes).map((axis, number) => {
      const [low, high] = this.span(axis);
      const x = MARGIN.l + (width * number) / Math.max(this.axes.length - 1, 1);
      return `${x},${MARGIN.t + 2 + (height * (high - this.height(axis, row))) / (high - low)}`;
    });
    $("trace").firstChild.setAttribute("points", corners.join(" "));
  }
}

let explorer = null;

async function explore(devices, device) {
  if (explorer?.device === devices[device]) return;
  explorer = new Explorer(devices, device);
  await explorer.start();
}

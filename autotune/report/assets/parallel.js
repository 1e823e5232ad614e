// Parallel coordinates. Plotly draws the lines as SVG, and the axes lie over them as HTML. Its own
// parcoords needs WebGL, which takes seconds for each redraw without a GPU, and has no hover.

const SHADES = ["#ecdcb0", "#cfdab4", "#a9d1b8", "#7cc0bd", "#58a6bb", "#3888b4", "#235f9a", "#10265c"];
const MOST_TICKS = 16;

class ParallelAxes {
  // The last axis is performance. `ranges` is shared with the caller, who hears of each change.
  constructor(axes, ranges, { changed, pointed }) {
    Object.assign(this, { axes, ranges, share: axes.at(-1), rows: [] });
    this.holders = axes.map((axis, number) => this.holder(axis, number, changed));
    $("axes").replaceChildren(...this.holders);
    $("axes").classList.toggle("crowded", axes.length > 9);
    $("axes").onpointermove = (event) => pointed(event.buttons ? null : this.nearest(event));
    $("axes").onpointerleave = () => pointed(null);
  }

  // From a value to its height, which runs from 0 to 1.
  level(axis, value) {
    return (value - axis.span[0]) / (axis.span[1] - axis.span[0]);
  }

  // Lines with one value fan out by their performance, or the best would hide all others.
  height(axis, row) {
    return this.level(axis, axis.at(row) + axis.fan * (2 * this.performance(row) - 1));
  }

  performance(row) {
    return this.level(this.share, this.share.at(row));
  }

  holder(axis, number, changed) {
    const holder = element("div", { className: "axis" }, element("b", { title: axis.name }, axis.name));
    holder.style.left = `${(100 * number) / Math.max(this.axes.length - 1, 1)}%`;
    const step = Math.ceil(axis.ticks.length / MOST_TICKS);
    for (const [value, text] of axis.ticks.filter((_, n) => n % step === 0)) {
      holder.appendChild(element("span", {}, text)).style.bottom = `${100 * this.level(axis, value)}%`;
    }
    const valueAt = (event) => {
      const { bottom, height } = holder.getBoundingClientRect();
      const level = Math.min(Math.max((bottom - event.clientY) / height, 0), 1);
      return axis.span[0] + level * (axis.span[1] - axis.span[0]);
    };
    holder.onpointerdown = (down) => {
      const before = down.shiftKey ? (this.ranges.get(axis) ?? []) : [];
      const start = valueAt(down);
      const stretch = (event) => {
        const range = [start, valueAt(event)].sort((a, b) => a - b);
        this.ranges.set(axis, Math.abs(event.clientY - down.clientY) > 3 ? [...before, range] : before);
        this.drawBrushes();
      };
      holder.setPointerCapture(down.pointerId);
      holder.onpointermove = stretch;
      holder.onlostpointercapture = () => {
        holder.onpointermove = null;
        changed();
      };
      stretch(down);
    };
    return holder;
  }

  drawBrushes() {
    for (const old of $("axes").querySelectorAll("i")) old.remove();
    this.axes.forEach((axis, number) => {
      for (const range of this.ranges.get(axis) ?? []) {
        const [low, high] = range.map((value) => 100 * Math.min(Math.max(this.level(axis, value), 0), 1));
        const { style } = this.holders[number].appendChild(element("i"));
        Object.assign(style, { bottom: `${low}%`, height: `${high - low}%` });
      }
    });
  }

  // All lines of one shade are one path, and the best lie on top.
  draw(rows, rest) {
    this.rows = rows;
    this.drawBrushes();
    const path = (row) => `M${this.axes.map((axis, x) => `${x},${this.height(axis, row).toFixed(4)}`).join("L")}`;
    const lines = (some, color) => ({ type: "path", path: some.map(path).join(""), line: { color, width: 1 } });
    const shade = (row) => Math.min(Math.floor(1.05 * SHADES.length * this.performance(row)), SHADES.length - 1);
    const shapes = [lines(rest, "#e9ecef"), ...SHADES.map((color, n) => lines(rows.filter((row) => shade(row) === n), color))];
    const [xaxis, yaxis] = [Math.max(this.axes.length - 1, 1), 1].map((end) => ({ range: [0, end], visible: false }));
    const layout = { xaxis, yaxis, height: 260, margin: { l: 0, r: 0, t: 0, b: 0 }, shapes: shapes.filter(({ path }) => path) };
    return plot($("lines"), [], layout, { staticPlot: true });
  }

  // The row whose line passes closest to the pointer, if any is close.
  nearest({ clientX, clientY }) {
    const box = $("axes").getBoundingClientRect();
    const last = this.axes.length - 1;
    const across = Math.min(Math.max((clientX - box.left) / box.width, 0), 1) * last;
    const [left, right] = [Math.floor, Math.ceil].map((round) => this.axes[round(across)]);
    let [found, least] = [null, 5];
    for (const row of this.rows) {
      const level = this.height(left, row) * (1 - (across % 1)) + this.height(right, row) * (across % 1);
      const distance = Math.abs(box.bottom - level * box.height - clientY);
      if (distance < least) [found, least] = [row, distance];
    }
    return found;
  }

  trace(row) {
    const corner = (axis, number) => `${number / Math.max(this.axes.length - 1, 1)},${1 - this.height(axis, row)}`;
    $("trace").firstChild.setAttribute("points", row === null ? "" : this.axes.map(corner).join(" "));
  }
}

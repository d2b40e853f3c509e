// A run's charts, as SVG at the size at which they are shown, so that their text is as large on a phone.

const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7B3294", "#8C613C"];
const TOTAL_COLOUR = "#222222";
const MARGIN = { left: 46, right: 14, top: 20, bottom: 36 };
const MAX_DOTTED = 30; // a line of more points has no dots

/** Round numbers that lie about `count` steps apart between two others, and at least `least` apart. */
function ticks(low, high, count, least = 0) {
  const rough = Math.max((high - low) / count, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, place) => (first + place) * step);
}

function tickText(value) {
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-3)) return Number(value.toPrecision(3)).toExponential();
  return size >= 1000 ? `${Number((value / 1000).toPrecision(4))}k` : String(Number(value.toPrecision(4)));
}

class Chart {
  /** `x` and `y` are ranges. The values on the x axis are whole numbers. */
  constructor({ title, width, height, x, y, xLabel }) {
    const scale = ([low, high], from, to) => (value) => from + ((to - from) * (value - low)) / (high - low);
    this.bottom = height - MARGIN.bottom;
    this.x = scale(x, MARGIN.left, width - MARGIN.right);
    this.y = scale(y, this.bottom, MARGIN.top);
    this.node = svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title });
    for (const value of ticks(...y, 5)) {
      const level = this.y(value);
      this.add("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: level, y2: level });
      this.add("text", { x: MARGIN.left - 6, y: level + 4, class: "end" }, tickText(value));
    }
    for (const value of ticks(...x, width / 60, 1)) {
      this.add("text", { x: this.x(value), y: this.bottom + 16 }, tickText(value));
    }
    this.add("text", { x: (MARGIN.left + width - MARGIN.right) / 2, y: height - 4 }, xLabel);
  }

  add(...description) {
    this.node.append(svg(...description));
  }

  line(points, colour) {
    const places = points.map(([x, y]) => [this.x(x).toFixed(1), this.y(y).toFixed(1)]);
    this.add("polyline", { points: places.join(" "), stroke: colour });
  }

  dots(points, colour) {
    for (const [x, y] of points) this.add("circle", { cx: this.x(x), cy: this.y(y), r: 2.5, fill: colour });
  }

  /** A dashed line between each two tasks, and the numbers of as many as there is room for. */
  markTasks(spans) {
    const room = (this.x(spans.at(-1).end) - this.x(0)) / spans.length;
    spans.forEach(({ task, start, end }, place) => {
      if (place) this.add("line", { class: "boundary", x1: this.x(start), x2: this.x(start), y1: 6, y2: this.bottom });
      if (place % Math.ceil(26 / room)) return;
      this.add("text", { x: this.x((start + end) / 2), y: 13 }, room > 46 ? `task ${task}` : String(task));
    });
  }
}

/** For each task, its number, the steps at which it starts and ends, and the places of its points. */
function taskSpans({ tasks, steps }) {
  const spans = [];
  tasks.forEach((task, place) => {
    if (task !== spans.at(-1)?.task) spans.push({ task, start: steps[place - 1] ?? 0, places: [] });
    spans.at(-1).places.push(place);
    spans.at(-1).end = steps[place];
  });
  return spans;
}

/** The total is drawn first, so that it hides no term that equals it. A line breaks where the task changes. */
function lossChart(losses, terms, width) {
  const values = terms.flatMap((term) => term.values).filter((value) => value !== null);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const y = high > low ? [1.05 * low, 1.05 * high] : [0, 1];
  const chart = new Chart({ title: "Loss", width, height: 270, x: [0, losses.steps.at(-1) || 1], y, xLabel: "step" });
  const spans = taskSpans(losses);
  chart.markTasks(spans);
  const middles = losses.steps.map((end, place) => ((losses.steps[place - 1] ?? 0) + end) / 2);
  for (const { values, colour } of terms) {
    for (const { places } of spans) {
      const points = places.filter((place) => values[place] !== null).map((place) => [middles[place], values[place]]);
      chart.line(points, colour);
      if (values.length <= MAX_DOTTED || points.length === 1) chart.dots(points, colour);
    }
  }
  return chart.node;
}

/** The chart, and a legend that switches each term on and off, since a small term is flat beside a large one. */
function lossCurves(losses, width) {
  let used = 0;
  const terms = losses.terms.map(([name, values]) => {
    const colour = name === "total" ? TOTAL_COLOUR : COLOURS[used++ % COLOURS.length];
    return { name, values, colour, box: html("input", { type: "checkbox", checked: "", style: `accent-color: ${colour}` }) };
  });
  const frame = html("div");
  const draw = () => frame.replaceChildren(lossChart(losses, terms.filter(({ box }) => box.checked), width));
  const legend = html("div", { class: "legend" }, ...terms.map(({ name, box }) => html("label", {}, box, name)));
  legend.addEventListener("change", draw);
  draw();
  return [frame, legend];
}

function accuracyChart({ tasks, accuracies }, width) {
  const x = [tasks[0] - 0.5, tasks.at(-1) + 0.5];
  const chart = new Chart({ title: "Accuracy", width, height: 190, x, y: [0, 100], xLabel: "after task" });
  const points = tasks.map((task, place) => [task, accuracies[place]]);
  chart.line(points, COLOURS[0]);
  if (points.length <= MAX_DOTTED) chart.dots(points, COLOURS[0]);
  return chart.node;
}

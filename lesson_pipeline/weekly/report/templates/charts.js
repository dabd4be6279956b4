// Charts, drawn from the JSON in their `data-chart`. Text only ever goes in through textContent.
const WEEK = 7 * 24 * 3600 * 1000;
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const plainly = (value) => (value > 0 ? "+" : "") + value.toLocaleString("en", { maximumSignificantDigits: 3 });
const inUnit = (unit, value) => (value ? unit[+(value < 0)].replace("#", digits.format(Math.abs(value))) : "0");

/** Round values from `low` to `high`, six of them at most. */
function roundValues(low, high) {
  const rough = (high - low) / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step || 0);
}

/** A plot whose coordinates run over `xs` and `ys`, with a grid and its labels on the left. */
function plotIn(chart, xs, ys) {
  const plot = Object.assign(document.createElement("div"), { className: "plot" });
  const shape = (name) => document.createElementNS("http://www.w3.org/2000/svg", name);
  const svg = plot.appendChild(shape("svg"));
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  chart.append(plot);
  const across = (x) => (100 * (x - xs[0])) / (xs[1] - xs[0]);
  const down = (y) => (100 * (ys[1] - y)) / (ys[1] - ys[0]);

  const path = (classes, points) => {
    const line = svg.appendChild(shape("path"));
    line.setAttribute("class", classes);
    line.setAttribute("d", `M${points.map(([x, y]) => `${across(x)} ${down(y)}`).join("L")}`);
  };
  const place = (className, x, y, textContent = "", tag = "span") => {
    const element = Object.assign(document.createElement(tag), { className, textContent });
    Object.assign(element.style, { left: `${across(x)}%`, top: `${down(y)}%` });
    return plot.appendChild(element);
  };
  for (const y of roundValues(...ys)) {
    path(y ? "" : "zero", xs.map((x) => [x, y]));
    place("tick side", xs[0], y, plainly(y));
  }
  return { path, place };
}

/** Each point is [week, estimate, low, high, sessions, remark], with weeks counted from the Monday `first`. */
function drawWeeks(chart, { unit, first, points, marks }) {
  const last = Math.max(...[...points, ...marks].map(([week]) => week));
  const low = Math.min(0, ...points.map((point) => point[2]));
  const high = Math.max(0, ...points.map((point) => point[3]));
  const margin = (high - low) / 20 || 1;
  const ys = [low - margin, high + margin];
  const { path, place } = plotIn(chart, [-0.5, last + 0.5], ys);
  const monday = (week) => new Date(Date.parse(first) + week * WEEK);

  const step = Math.ceil((last + 1) / 7);
  const format = { day: "numeric", month: "short", year: last > 52 ? "2-digit" : undefined, timeZone: "UTC" };
  for (let week = 0; week <= last; week += step) {
    const classes = last > 3 && (week / step) % 2 ? "tick minor" : "tick";
    const tick = place(classes, week, ys[0], monday(week).toLocaleDateString("en-GB", format), "time");
    tick.dateTime = monday(week).toISOString().slice(0, 10);
  }

  const stretches = [];
  points.forEach((point, index) => {
    const before = points[index - 1];
    if (!before || before[0] + 1 !== point[0] || before[5] !== point[5]) stretches.push([]);
    stretches.at(-1).push(point);
  });
  for (const stretch of stretches) {
    const aside = stretch[0][5] ? " aside" : "";
    const along = (column) => stretch.map((point) => [point[0], point[column]]);
    path((stretch.length > 1 ? "band" : "whisker") + aside, [...along(2), ...along(3).reverse()]);
    path(`line${aside}`, along(1));
  }

  const tips = new Map();
  for (const [week, value, from, to, sessions, remark] of points) {
    place(remark ? "dot aside" : "dot", week, value);
    const range = `${inUnit(unit, value)} (${inUnit(unit, from)} to ${inUnit(unit, to)})`;
    tips.set(week, [range, [`${sessions.toLocaleString("en")} sessions`, remark].filter(Boolean).join(", ")]);
  }
  marks.forEach(([week, text], index) => {
    path("dashed", ys.map((y) => [week, y]));
    place("flag", week, ys[1], index + 1).dataset.tip = text;
    tips.set(week, [...(tips.get(week) ?? []), text]);
  });
  for (const [week, lines] of [...tips].sort(([a], [b]) => a - b)) {
    const column = place("column stop", week, ys[1]);
    column.style.width = `${100 / (last + 1)}%`;
    column.dataset.tip = [`Week of ${monday(week).toISOString().slice(0, 10)}`, ...lines].join("\n");
  }
}

/** Each point is [association, effect, name, link, classes]. */
function drawScatter(chart, { unit, points }) {
  const reach = 1.1 * Math.max(...points.flatMap(([x, y]) => [Math.abs(x), Math.abs(y)])) || 1;
  const ends = [-reach, reach];
  const { path, place } = plotIn(chart, ends, ends);
  for (const x of roundValues(...ends)) place("tick", x, -reach, plainly(x));
  path("zero", ends.map((y) => [0, y]));
  path("dashed", ends.map((end) => [end, end]));
  for (const [x, y, name, href, classes] of points.sort(([a], [b]) => a - b)) {
    const dot = Object.assign(place(`dot stop ${classes}`, x, y, "", "a"), { href, tabIndex: -1, ariaLabel: name });
    dot.dataset.tip = `${name}\nAssociation: ${inUnit(unit, x)}\nEffect: ${inUnit(unit, y)}`;
  }
  for (const textContent of ["↑ Effect", "Association →"]) {
    chart.append(Object.assign(document.createElement("span"), { className: "axis-title", textContent }));
  }
}

function drawCharts(view) {
  for (const chart of view.querySelectorAll("[data-chart]")) {
    const data = JSON.parse(chart.dataset.chart);
    (data.kind === "weeks" ? drawWeeks : drawScatter)(chart, data);
  }
}

document.addEventListener("focusout", (event) => event.target.matches(".chart") && pointAt(null));
document.addEventListener("keydown", (event) => {
  if (!event.target.matches(".chart") || event.altKey || event.metaKey) return;
  const stops = [...event.target.querySelectorAll(".stop")];
  const now = stops.findIndex((stop) => stop.matches(".pointed"));
  const next = { ArrowRight: now + 1, ArrowLeft: Math.max(now, 0) - 1, Home: 0, End: -1 }[event.key];
  if (event.key === "Enter") stops[now]?.click();
  if (next === undefined) return;
  event.preventDefault();
  pointAt(stops.at(next % stops.length));
});

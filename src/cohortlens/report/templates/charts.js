const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31"];
const MARKS = ["●", "■", "▲", "◆", "▼", "✚", "★", "✖"];

// Children are appended as nodes or text, so nothing from the data is ever read as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const fixed = (value, digits, plus = "") => (Number(value.toFixed(digits)) < 0 ? "−" : plus) + Math.abs(value).toFixed(digits);
const percent = (share) => `${Math.round(100 * share)}%`;
const timeText = (time) => (typeof time === "string" ? time : String(Number(Math.abs(time) < 1 ? time.toPrecision(2) : time.toFixed(2))));

// Steps are [name, size] and lead from `base` to `output`; what they leave over is one more step.
// A size of null is that of a missing feature, which got no credit.
function waterfall(base, output, steps, nOthers, digits) {
  const gaps = steps.filter(([, size]) => size === null);
  steps = steps.filter(([, size]) => size).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  if (nOthers) steps.push(["All other features", output - base - steps.reduce((sum, [, size]) => sum + size, 0)]);
  const ends = [base];
  for (const [, size] of steps) ends.push(ends.at(-1) + size);
  const low = Math.min(...ends), span = Math.max(...ends) - low || 1;
  const row = (name, from, to, colour, text) => {
    const bar = element("i");
    bar.style.cssText = `margin-left:${(99 * (Math.min(from, to) - low)) / span}%;width:${(99 * Math.abs(to - from)) / span}%;background:${colour}`;
    return element("div", { className: "step" }, element("span", {}, name), element("span", {}, bar), element("span", {}, text));
  };
  return element("div", { className: "waterfall" },
    row(element("b", {}, "Average"), base, base, "#000", fixed(base, digits)),
    ...steps.map(([name, size], place) => row(name, ends[place], ends[place + 1], COLOURS[+(size > 0)], fixed(size, digits, "+"))),
    ...gaps.map(([name]) => element("div", { className: "step gap" }, element("span", {}, name), element("span", {}, "no credit"), element("span", {}, "–"))),
    row(element("b", {}, "Model's output"), output, output, "#000", fixed(output, digits)));
}

// Lines are [name, values], with one value or null for each of `times`, which are numbers or dates.
// `chosen` and `changes` are places among the times.
function lineChart(times, lines, { digits, range, axis, suffix = "", chosen = null, changes = [] }) {
  const at = times.map((time) => (typeof time === "string" ? Date.parse(time) : time));
  const all = lines.flatMap(([, values]) => values);
  const [low, high] = range ?? [Math.min(0, ...all), Math.max(0, ...all)];
  const floor = Math.min(Math.max(0, low), high);
  const x = (place) => 56 + (362 * (at[place] - at[0])) / (at.at(-1) - at[0] || 1);
  const y = (value) => 140 - (120 * (value - low)) / (high - low || 1);
  const label = (left, top, anchor, text) => shape("text", { x: left, y: top, "text-anchor": anchor, fill: "#57606a" }, text);
  const chart = shape("svg", { viewBox: "0 0 430 166", role: "img", "aria-label": `${lines.map(([name]) => name).join(", ")}, by ${axis}` },
    ...(chosen === null ? [] : [shape("rect", { class: "chosen-visit", x: x(chosen) - 8, y: 14, width: 16, height: 132, fill: "#ffe9a8" })]),
    ...changes.flatMap((place, number) => [
      shape("line", { class: "change", x1: x(place), x2: x(place), y1: 14, y2: 146, stroke: "#1b1f23", "stroke-dasharray": "3 3" }), label(x(place), 11, "middle", number + 1)]),
    shape("line", { x1: 56, x2: 418, y1: y(floor), y2: y(floor), stroke: "#999" }),
    label(44, y(low) + 4, "end", fixed(low, digits) + suffix), label(44, y(high) + 4, "end", fixed(high, digits) + suffix),
    label(56, 162, "start", timeText(times[0])), label(237, 162, "middle", axis), label(418, 162, "end", timeText(times.at(-1))));
  const key = element("div", { className: "key" });
  lines.forEach(([name, values], line) => {
    const colour = COLOURS[line % 8], mark = MARKS[line % 8], stretches = [[]];
    values.forEach((value, place) => (value === null ? stretches.push([]) : stretches.at(-1).push([x(place), y(value)])));
    chart.append(...stretches.filter((points) => points.length > 1).map((points) => shape("polyline", { points: points.join(" "), fill: "none", stroke: colour, "stroke-width": 1.6 })),
      ...stretches.flat().map(([left, top]) => shape("text", { x: left, y: top + 3, "text-anchor": "middle", "font-size": 9, fill: colour }, mark)));
    key.append(element("span", {}, element("span", { style: `color:${colour}` }, mark), " ", name));
  });
  return element("div", { className: "trajectory" }, chart, key);
}

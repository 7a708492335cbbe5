const PAGE_SIZE = 20;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { subjects, visits, outcome } = data;
const searchable = subjects.subject.map((name) => name.toLowerCase());
const visitsOf = subjects.subject.map(() => []);
visits?.subject.forEach((subject, visit) => visitsOf[subject].push(visit));
const collator = new Intl.Collator(undefined, { numeric: true });
const state = { order: [...searchable.keys()], shown: [], page: 0, chosen: null, filters: {} };

const filled = (sentence, words) => sentence.replace(/\{(\w+)\}/g, (_, name) => words[name]);
const outcomeText = (value) => (typeof value === "number" ? fixed(value, outcome.digits) : value);

const timeText = (time) => String(Number(time.toPrecision(4)));

// Rounding must not claim certainty, or carry a risk across the threshold.
function riskText(risk) {
  if (risk < 0.005) return "<1%";
  if (risk >= 0.995) return ">99%";
  const crosses = data.threshold && risk >= data.threshold !== Math.round(100 * risk) / 100 >= data.threshold;
  return crosses ? `${risk < data.threshold ? "<" : "≥"}${Number((100 * data.threshold).toPrecision(6))}%` : percent(risk);
}

function cellText(column, subject) {
  const value = subjects[column][subject];
  if (value === null) return "–";
  if (column === "risk") return riskText(value);
  if (column === "months") return timeText(value);
  if (column === "removal_rate") return percent(value);
  if (column === "label" || column === "predicted") return outcomeText(value);
  return column === "value" || column === "distance" ? value.toPrecision(3) : String(value);
}

function drawList() {
  const start = state.page * PAGE_SIZE, rows = state.shown.slice(start, start + PAGE_SIZE);
  byId("list").tBodies[0].replaceChildren(...rows.map((subject) => element("tr", {
    tabIndex: 0, className: subject === state.chosen ? "chosen" : "",
    onclick: () => choose(subject, true), onkeydown: (event) => event.key === "Enter" && choose(subject, true),
  }, ...data.columns.map(([column]) => element("td", { title: cellText(column, subject) }, cellText(column, subject))))));
  byId("count").textContent = rows.length ? `${start + 1}–${start + rows.length} of ${state.shown.length}` : "No subject matches";
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE_SIZE >= state.shown.length;
}

function applyFilters() {
  const query = byId("search").value.trim().toLowerCase(), filters = Object.entries(state.filters).filter(([, wanted]) => wanted);
  state.shown = state.order.filter((subject) => searchable[subject].includes(query) && filters.every(([column, wanted]) => subjects[column][subject] === wanted));
  state.page = 0;
  drawList();
}

function sortBy(column) {
  const heading = byId(`by-${column}`), sign = heading.ariaSort === "ascending" ? -1 : 1, values = subjects[column];
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  state.order.sort((a, b) => (values[a] === null) - (values[b] === null) || (values[a] === null ? 0 : sign * compare(values[a], values[b])));
  applyFilters();
}

function aboutSelection(subject) {
  const get = (column) => subjects[column]?.[subject] ?? null, lines = [];
  if (get("value") !== null) lines.push(`Value: ${get("value").toPrecision(3)}, which is ${data.valueMeaning} The computation's own standard error is ${get("stderr").toPrecision(2)}.`);
  if (get("removal_rate") !== null) lines.push(`The removal rule removes this subject in ${percent(get("removal_rate"))} of resamples of the cohort.${data.decidedByValues ? " In this run the values chose instead." : " That is the decision's real uncertainty."}`);
  if (get("agreement") !== null) {
    const removed = get("status") === "removed";
    const why = data.decidedByValues ? `the value is ${removed ? "" : "not "}among the lowest`
      : removed ? `models fitted without this subject ${outcome.contradiction}`
      : data.anyoneRemoved ? outcome.kept_by_rule : "the removal rule found no reason to remove anyone";
    lines.push(`${removed ? "Removed" : "Kept"}, since ${why}.${get("reason")?.includes("similar subjects") ? "" : ` ${filled(outcome.agreement, { share: get("agreement").toFixed(2) })}`}`);
  }
  if (get("reason")) lines.push(get("reason"));
  if (get("course")) lines.push(`Course: ${get("course")}. The SHAP vector moved by a cosine distance of ${get("distance").toPrecision(2)} from the first visit to the last.`);
  const heading = visits && get("value") !== null ? [element("h3", {}, "As a training subject")] : [];
  return [...heading, ...lines.map((line) => element("p", {}, line))];
}

function riskCurve(visit, name) {
  const { times, horizons, unit, risks } = visits.curves, own = risks[visit];
  const stated = horizons.map((time) => `${riskText(own[times.indexOf(time)])} by ${time} ${unit}`);
  const top = Math.max(10, 10 * Math.ceil(10 * own.at(-1)));
  return [element("h3", {}, outcome.over_time), element("p", { id: "horizons" }, `${stated.join(", ")}.`),
    lineChart([0, ...times], [[`Risk of ${name} (%)`, [0, ...own.map((risk) => 100 * risk)]]], 0, [0, top], unit)];
}

function effectsOverTime(visit) {
  const { explained, unit, features, points } = visits.curves;
  if (!features) return [];
  const lines = features[visit].map((feature, place) => [visits.titles[feature], [0, ...points[visit][place]]]);
  return [element("h3", {}, outcome.trajectory),
    element("p", { className: "terms" }, "Exact SHAP values of this subject's leading features, in points of risk. They explain the forest's own risk, which differs somewhat from the one above."),
    lineChart([0, ...explained], lines, 1, null, unit)];
}

function aboutVisit(visit, which, own) {
  const get = (column) => visits[column]?.[visit] ?? null, name = outcome.outputs[which];
  const words = { name, units: visits.units, months: timeText(get("months") ?? 0), label: outcomeText(get("label")), predicted: outcomeText(get("predicted")), estimate: riskText(visits.estimates[visit][which]) };
  const limits = visits.limits ? ` (${data.limitsName} ${visits.limits.map((end) => riskText(end[visit][which])).join(" to ")})` : "";
  const lines = [`${filled(get("label") === null ? outcome.unrecorded : outcome.recorded, words)} ${data.classRule}`];
  if (limits) lines.push("The range shows how far the risk moves when the model is fitted again on resampled subjects.");
  if (get("label_agreement") !== null) lines.push(`${percent(get("label_agreement"))} of refits agree with that prediction.${get("subgroup") ? ` Subgroup ${get("subgroup")}.` : ""}`);
  if (get("outside_training_range")) lines.push(`Outside the training range: ${get("outside_training_range")}.`);
  if (get("imputed")) lines.push(`Missing, and filled with the training median: ${get("imputed")}.`);
  const steps = visits.features[visit].map((feature, place) => [`${visits.titles[feature]} = ${visits.values[visit][place]}`, visits.shap[visit][which][place]]);
  const parts = [element("p", { id: "quoted" }, element("b", {}, filled(outcome.quoted, words)), limits), ...lines.map((line) => element("p", {}, line)),
    ...(visits.curves ? riskCurve(visit, name) : []),
    element("h3", {}, filled(outcome.waterfall, words)), element("p", { className: "terms" }, filled(outcome.waterfall_note, words)),
    waterfall(visits.base[visit][which], visits.output[visit][which], steps, visits.titles.length - steps.length, outcome.digits)];
  if (visits.curves) return [...parts, ...effectsOverTime(visit)];
  if (!visits.time || own.length < 2) return parts;
  const times = own.map((each) => visits.time[each]);
  const digits = Math.max(outcome.digits - 1, 0), estimates = own.flatMap((each) => visits.estimates[each]);
  const range = outcome.are_shares ? [0, 1] : [Math.min(...estimates), Math.max(...estimates)];
  const shapOf = (each, feature) => visits.shap[each][which][visits.features[each].indexOf(feature)];
  return [...parts,
    element("h3", {}, outcome.over_time), lineChart(times, outcome.outputs.map((label, place) => [label, own.map((each) => visits.estimates[each][place])]), digits, range),
    element("h3", {}, filled(outcome.trajectory, words)), lineChart(times, visits.followed.map((feature) => [visits.titles[feature], own.map((each) => shapOf(each, feature))]), digits)];
}

function aboutPredictions(own) {
  if (visits.time) own.sort((a, b) => (visits.time[a] < visits.time[b] ? -1 : 1));
  const body = element("div"), draw = () => body.replaceChildren(...aboutVisit(own[visit.selectedIndex], label.selectedIndex, own));
  const picker = (ariaLabel, names) => Object.assign(
    element("select", { ariaLabel, onchange: draw, hidden: names.length < 2 }, ...names.map((name) => element("option", {}, name))), { selectedIndex: names.length - 1 });
  const visit = picker("Visit", own.map((each, place) => (visits.time ? `Visit at ${visits.time[each]}` : `Row ${place + 1}`)));
  const label = picker("Class", outcome.outputs.map((name) => `Toward ${name}`));
  draw();
  return [element("h3", {}, data.heldOut ? "Held-out prediction" : "Prediction"), visit, label, body];
}

function choose(subject, byUser) {
  state.chosen = subject;
  byId("detail").replaceChildren(element("h2", {}, subjects.subject[subject]), ...(visitsOf[subject].length ? aboutPredictions(visitsOf[subject]) : []), ...aboutSelection(subject));
  drawList();
  if (byUser && matchMedia("(max-width: 60rem)").matches) byId("detail").scrollIntoView();
}

for (const [column, heading] of data.columns) {
  byId("list").tHead.rows[0].append(element("th", { id: `by-${column}` }, element("button", { onclick: () => sortBy(column) }, heading)));
  if (!["label", "group", "status", "course"].includes(column) || subjects[column].some((value) => typeof value === "number")) continue;
  const options = [...new Set(subjects[column])].filter(Boolean).sort().map((value) => element("option", { value }, value));
  const onchange = (event) => { state.filters[column] = event.target.value; applyFilters(); };
  byId("controls").append(element("select", { id: `only-${column}`, ariaLabel: heading, onchange }, element("option", { value: "" }, `Any ${heading.toLowerCase()}`), ...options));
}
byId("search").oninput = applyFilters;
byId("previous").onclick = () => { state.page -= 1; drawList(); };
byId("next").onclick = () => { state.page += 1; drawList(); };
if (subjects.value) sortBy("value"); else applyFilters();
choose(state.shown.find((subject) => subjects.course?.[subject]) ?? state.shown[0], false);

// What is said about one subject.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { subjects, visits, outcome } = data;
const visitsOf = subjects.subject.map(() => []);
visits?.subject.forEach((subject, visit) => visitsOf[subject].push(visit));
if (visits?.time) for (const own of visitsOf) own.sort((a, b) => (visits.time[a] > visits.time[b]) - (visits.time[a] < visits.time[b]));

const filled = (sentence, words) => sentence.replace(/\{(\w+)\}/g, (_, name) => words[name]);
const outcomeText = (value) => (typeof value === "number" ? fixed(value, outcome.digits) : value);

// Such as "age 68.5 years". A date speaks for itself.
function visitTime(visit) {
  const time = visits.time[visit];
  return typeof time === "string" ? time : [visits.clock.name, timeText(time), visits.clock.unit].filter(Boolean).join(" ");
}

// Rounding must not claim certainty, or carry a risk across the threshold.
function riskText(risk) {
  if (risk < 0.005) return "<1%";
  if (risk >= 0.995) return ">99%";
  const crosses = data.threshold && risk >= data.threshold !== Math.round(100 * risk) / 100 >= data.threshold;
  return crosses ? `${risk < data.threshold ? "<" : "≥"}${Number((100 * data.threshold).toPrecision(6))}%` : percent(risk);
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
  if (get("course")) lines.push(`Course: ${get("course")}.${get("distance") === null ? "" : ` The SHAP vector moved by a cosine distance of ${get("distance").toPrecision(3)} from the first visit to the last.`}`);
  const heading = visits && get("value") !== null ? [element("h3", {}, "As a training subject")] : [];
  return [...heading, ...lines.map((line) => element("p", {}, line))];
}

function riskCurve(visit, name) {
  const { times, horizons, unit, risks } = visits.curves, own = risks[visit];
  const stated = horizons.map((time) => `${riskText(own[times.indexOf(time)])} by ${time} ${unit}`);
  const top = Math.max(10, 10 * Math.ceil(10 * own.at(-1)));
  return [element("h3", {}, outcome.over_time), element("p", { id: "horizons" }, `${stated.join(", ")}.`),
    lineChart([0, ...times], [[`Risk of ${name} (%)`, [0, ...own.map((risk) => 100 * risk)]]], { digits: 0, range: [0, top], axis: unit })];
}

function effectsOverTime(visit) {
  const { explained, unit, features, points } = visits.curves;
  if (!features) return [];
  const lines = features[visit].map((feature, place) => [visits.titles[feature], [0, ...points[visit][place]]]);
  return [element("h3", {}, outcome.trajectory),
    element("p", { className: "terms" }, "Exact SHAP values of this subject's leading features, in points of risk. They explain the forest's own risk, which differs somewhat from the one above."),
    lineChart([0, ...explained], lines, { digits: 1, axis: unit })];
}

// Each visit whose diagnosis differs from the last one recorded, with its place among the subject's.
function diagnosisChanges(own) {
  const known = own.map((visit, place) => ({ place, label: visits.label[visit] })).filter(({ label }) => typeof label === "string");
  return known.slice(1).map((now, before) => ({ ...now, from: known[before].label })).filter(({ label, from }) => label !== from);
}

function trajectories(visit, which, own, words) {
  const times = own.map((each) => visits.time[each]), changes = diagnosisChanges(own);
  const { name, unit } = visits.clock;
  const axis = typeof times[0] === "string" ? "date" : name && unit ? `${name} (${unit})` : name || unit;
  const options = { digits: Math.max(outcome.digits - 1, 0), axis, chosen: own.indexOf(visit), changes: changes.map(({ place }) => place) };
  const scale = outcome.are_shares ? 100 : 1, estimates = own.flatMap((each) => visits.estimates[each]);
  const risks = outcome.outputs.map((label, place) => [label, own.map((each) => scale * visits.estimates[each][place])]);
  const scaled = outcome.are_shares ? { range: [0, 100], digits: 0, suffix: "%" } : { range: [Math.min(...estimates), Math.max(...estimates)] };
  const shapOf = (each, feature) => (visits.uncredited[each]?.includes(feature) ? null : visits.shap[each][which][visits.features[each].indexOf(feature)]);
  const effects = visits.followed.map((feature) => [visits.titles[feature], own.map((each) => shapOf(each, feature))]);
  const hasGaps = effects.some(([, values]) => values.includes(null));
  return [element("h3", {}, outcome.over_time),
    element("p", { className: "terms" }, `The band marks the chosen visit.${changes.length ? " A numbered line marks each change of diagnosis." : ""}`),
    lineChart(times, risks, { ...options, ...scaled }),
    ...(changes.length ? [element("ol", { id: "changes" }, ...changes.map(({ place, label, from }) => element("li", {}, `From ${from} to ${label}, at ${visitTime(own[place])}`)))] : []),
    element("h3", {}, filled(outcome.trajectory, words)),
    ...(hasGaps ? [element("p", { className: "terms" }, "A line breaks where its feature is missing.")] : []),
    lineChart(times, effects, options)];
}

function aboutVisit(visit, which, own) {
  const get = (column) => visits[column]?.[visit] ?? null, name = outcome.outputs[which];
  const words = { name, units: visits.units, months: timeText(get("months") ?? 0), label: outcomeText(get("label")), predicted: outcomeText(get("predicted")), estimate: riskText(visits.estimates[visit][which]) };
  const limits = visits.limits ? ` (${data.limitsName} ${visits.limits.map((end) => riskText(end[visit][which])).join(" to ")})` : "";
  const lines = [`${filled(get("label") === null ? outcome.unrecorded : outcome.recorded, words)} ${data.classRule}`];
  if (limits) lines.push("The range shows how far the risk moves when the model is fitted again on resampled subjects.");
  if (get("label_agreement") !== null) lines.push(`${percent(get("label_agreement"))} of refits agree with that prediction.${get("subgroup") ? ` Subgroup ${get("subgroup")}.` : ""}`);
  if (get("outside_training_range")) lines.push(`Outside the training range: ${get("outside_training_range")}.`);
  const named = (features) => features.map((feature) => visits.titles[feature]).join("; "), uncredited = get("uncredited") ?? [];
  if (uncredited.length) lines.push(`Missing, and given no credit: ${named(uncredited)}.`);
  if (get("imputed")) lines.push(`Missing, and filled in from the training subjects: ${named(get("imputed"))}.`);
  const steps = visits.features[visit].map((feature, place) => [`${visits.titles[feature]} = ${visits.values[visit][place]}`, uncredited.includes(feature) ? null : visits.shap[visit][which][place]]);
  const parts = [element("p", { id: "quoted" }, element("b", {}, filled(outcome.quoted, words)), limits), ...lines.map((line) => element("p", {}, line)),
    ...(visits.curves ? riskCurve(visit, name) : []),
    element("h3", {}, filled(outcome.waterfall, words)), element("p", { className: "terms" }, filled(outcome.waterfall_note, words)),
    waterfall(visits.base[visit][which], visits.output[visit][which], steps, visits.titles.length - steps.length, outcome.digits)];
  if (visits.curves) return [...parts, ...effectsOverTime(visit)];
  return visits.time && own.length > 1 ? [...parts, ...trajectories(visit, which, own, words)] : parts;
}

// `chosen` holds the places of the visit and the class, and `onPick` hears of a change to them.
function aboutPredictions(own, chosen, onPick) {
  const body = element("div"), draw = () => body.replaceChildren(...aboutVisit(own[visit.selectedIndex], toward.selectedIndex, own));
  const onchange = () => { draw(); onPick(visit.selectedIndex, toward.selectedIndex); };
  const picker = (ariaLabel, names, selectedIndex) => Object.assign(
    element("select", { ariaLabel, onchange, autocomplete: "off", hidden: names.length < 2 }, ...names.map((name) => element("option", {}, name))), { selectedIndex });
  const visitName = (each, place) => (visits.time ? `Visit at ${visitTime(each)}` : `Row ${place + 1}`) + (typeof visits.label[each] === "string" ? `: ${visits.label[each]}` : "");
  const visit = picker("Visit", own.map(visitName), chosen.visit);
  const toward = picker("Class", outcome.outputs.map((name) => `Toward ${name}`), chosen.toward);
  draw();
  const onlyVisit = visits.time && own.length === 1 ? `, at ${visitTime(own[0])}` : "";
  return [element("h3", {}, (data.heldOut ? "Held-out prediction" : "Prediction") + onlyVisit), visit, toward, body];
}

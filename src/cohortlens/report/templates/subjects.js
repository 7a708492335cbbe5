// The list. All state is in the address, as in #subject=S12&visit=2&sort=-risk&status=kept.
const PAGE_SIZE = 20, USUAL_SORT = subjects.value ? "value" : "";
const searchable = subjects.subject.map((name) => name.toLowerCase());
const collator = new Intl.Collator(undefined, { numeric: true });
const filters = new Map();
const body = byId("list").tBodies[0];
const isNarrow = () => matchMedia("(max-width: 60rem)").matches;

const address = () => new URLSearchParams(location.hash.slice(1));

// Null takes a key out of the address.
function addressWith(changes) {
  const next = address();
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key); else next.set(key, value);
  }
  return next;
}

function remember(next, replace) {
  // Whole, since a notebook's viewer gives the page another base for relative addresses.
  const whole = `${location.href.split("#")[0]}#${next}`;
  history[replace || String(next) === String(address()) ? "replaceState" : "pushState"](null, "", whole);
}

// A place that the address counts from one, or else the usual one.
function placeIn(state, key, length, usual) {
  const place = Number(state.get(key)) - 1;
  return Number.isInteger(place) && place >= 0 && place < length ? place : usual;
}

function sorting(state) {
  const key = state.get("sort") ?? USUAL_SORT, column = key.replace(/^-/, "");
  return data.columns.some(([name]) => name === column) ? { column, sign: key === column ? 1 : -1 } : {};
}

const wantedIn = (state, column) => (filters.get(column).includes(state.get(column)) ? state.get(column) : "");
const queryIn = (state) => (state.get("search") ?? "").trim().toLowerCase();

function listed(state) {
  const query = queryIn(state), { column, sign } = sorting(state), values = subjects[column];
  const wanted = [...filters.keys()].map((name) => [subjects[name], wantedIn(state, name)]).filter(([, value]) => value);
  const shown = [...searchable.keys()].filter((subject) => searchable[subject].includes(query) && wanted.every(([cells, value]) => cells[subject] === value));
  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  return column ? shown.sort((a, b) => (values[a] === null) - (values[b] === null) || (values[a] === null ? 0 : sign * compare(values[a], values[b]))) : shown;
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

function disarmed(text, content = text) {
  const is = (pattern) => new RegExp(`^(?:${pattern})$`).test(text.trim());
  return is(RISKY) && !is(SIGNED_FIGURE) ? element("span", { className: "disarmed" }, element("span", { ariaHidden: "true" }, "'"), content) : content;
}

const choosing = (subject) => addressWith({ subject: subjects.subject[subject], visit: null, page: null });

// The name is a link, so that the keyboard reaches it and it can open in a new tab.
function row(subject, isChosen) {
  const link = element("a", { href: `#${choosing(subject)}`, ariaCurrent: isChosen ? "true" : null }, subjects.subject[subject]);
  const onclick = (event) => {
    // A drag selects cells to copy.
    if (event.ctrlKey || event.metaKey || event.shiftKey || (!event.target.closest("a, .disarmed") && !getSelection().isCollapsed)) return;
    event.preventDefault();
    go(choosing(subject));
    if (isNarrow()) toPanel(); else toList();
  };
  return element("tr", { className: isChosen ? "chosen" : "", onclick }, element("td", {}, disarmed(subjects.subject[subject], link)),
    ...data.columns.slice(1).map(([column]) => element("td", {}, disarmed(cellText(column, subject)))));
}

function drawList(state) {
  const shown = listed(state), chosen = subjects.subject.indexOf(state.get("subject")), nPages = Math.ceil(shown.length / PAGE_SIZE);
  const page = placeIn(state, "page", nPages, Math.floor(Math.max(shown.indexOf(chosen), 0) / PAGE_SIZE));
  const start = page * PAGE_SIZE, rows = shown.slice(start, start + PAGE_SIZE), hadFocus = body.contains(document.activeElement);
  body.replaceChildren(...rows.map((subject) => row(subject, subject === chosen)));
  if (hadFocus) toList();
  byId("count").textContent = rows.length ? `${start + 1}–${start + rows.length} of ${shown.length}` : "No subject matches";
  for (const [id, next] of [["previous", page - 1], ["next", page + 1]]) {
    const exists = next >= 0 && next < nPages;
    // A button that is really disabled would drop the keyboard's focus.
    Object.assign(byId(id), { ariaDisabled: !exists, onclick: () => exists && go(addressWith({ page: next + 1 })) });
  }
}

function drawControls(state) {
  const { column, sign } = sorting(state), search = state.get("search") ?? "";
  if (byId("search").value !== search) byId("search").value = search;
  for (const name of filters.keys()) byId(`only-${name}`).value = wantedIn(state, name);
  for (const [name] of data.columns) byId(`by-${name}`).ariaSort = name !== column ? null : sign > 0 ? "ascending" : "descending";
}

function drawPanel(state) {
  const name = state.get("subject"), subject = subjects.subject.indexOf(name);
  if (subject < 0) return byId("detail").replaceChildren(element("p", {}, name === null ? "No subject is chosen." : `This run has no subject ${name}.`));
  const own = visitsOf[subject], last = outcome.outputs.length - 1;
  const chosen = { visit: placeIn(state, "visit", own.length, own.length - 1), toward: placeIn(state, "toward", last + 1, last) };
  const onPick = (visit, toward) => {
    remember(addressWith({ visit: visit + 1, toward: toward === last ? null : toward + 1 }), true);
    drawList(address());
  };
  byId("detail").replaceChildren(element("h2", {}, name), ...(own.length ? aboutPredictions(own, chosen, onPick) : []), ...aboutSelection(subject));
}

function draw() {
  for (const part of [drawControls, drawList, drawPanel]) part(address());
}

function go(next, replace = false) {
  remember(next, replace);
  draw();
}

// The panel follows the list. It shows an exact match, or else who it showed, or else the first.
function narrow(changes, replace) {
  const next = addressWith({ ...changes, page: null }), shown = listed(next), before = subjects.subject.indexOf(next.get("subject"));
  const after = shown.find((subject) => searchable[subject] === queryIn(next)) ?? (shown.includes(before) ? before : shown[0]);
  const subject = after === before ? {} : { subject: subjects.subject[after] ?? null, visit: null };
  go(addressWith({ ...changes, ...subject, page: shown.indexOf(after) < PAGE_SIZE ? null : 1 }), replace);
}

function sortBy(column) {
  const now = sorting(address());
  go(addressWith({ sort: now.column === column && now.sign > 0 ? `-${column}` : column, page: 1 }));
}

function toPanel() {
  byId("panel").focus({ preventScroll: true });
  byId("panel").scrollIntoView({ block: isNarrow() ? "start" : "nearest" });
}

function toList() {
  (body.querySelector(".chosen a") ?? body.querySelector("a") ?? byId("search")).focus();
}

function onListKey(event) {
  const from = event.target.closest("tr");
  const moves = {
    ArrowDown: () => from.nextElementSibling?.querySelector("a").focus(),
    ArrowUp: () => from.previousElementSibling?.querySelector("a").focus(),
    ArrowRight: () => { event.target.click(); toPanel(); },
    " ": () => event.target.click(),
  };
  if (!moves[event.key] || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  moves[event.key]();
}

// An address that names nobody gets the first subject who has most to show.
function show() {
  const shown = listed(address()), first = shown.slice(0, PAGE_SIZE).find((subject) => subjects.course?.[subject]) ?? shown[0];
  if (!address().has("subject") && shown.length) remember(addressWith({ subject: subjects.subject[first] }), true);
  draw();
}

for (const [column, heading] of data.columns) {
  byId("list").tHead.rows[0].append(element("th", { id: `by-${column}`, scope: "col" }, element("button", { onclick: () => sortBy(column) }, heading)));
  if (!["label", "group", "status", "course"].includes(column) || subjects[column].some((value) => typeof value === "number")) continue;
  filters.set(column, [...new Set(subjects[column])].filter(Boolean).sort());
  const options = filters.get(column).map((value) => element("option", { value }, value));
  const onchange = (event) => narrow({ [column]: event.target.value || null });
  byId("controls").append(element("select", { id: `only-${column}`, ariaLabel: heading, autocomplete: "off", onchange }, element("option", { value: "" }, `Any ${heading.toLowerCase()}`), ...options));
}
// One search is one step for Back, however many letters it has.
let isTyping = false;
byId("search").oninput = (event) => { narrow({ search: event.target.value || null }, isTyping); isTyping = true; };
byId("search").onblur = () => { isTyping = false; };
byId("latest").hidden = !visitsOf.some((own) => own.length > 1);
byId("back").onclick = toList;
byId("panel").addEventListener("keydown", (event) => event.key === "Escape" && toList());
body.addEventListener("keydown", onListKey);
addEventListener("popstate", () => { isTyping = false; show(); });
show();

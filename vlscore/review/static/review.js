// The review page. The server holds every decision; this holds only where the reviewer is.
// A document's words reach the page through `textContent` and `value`, and never as HTML.

import { showPage } from "./sheet.js";

const $ = (id) => document.getElementById(id);
let records = [];
let number = 0; // of the open record
let view = null;
let at = -1; // the field that has the focus
let page = 1;
let whole = false;
let inputs = []; // by field

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

async function call(path, step) {
  const json = { "Content-Type": "application/json" };
  const post = step && { method: "POST", headers: json, body: JSON.stringify(step) };
  const response = await fetch(path, post).catch(() => {
    throw new Error("Nothing was saved: vlscore review is no longer running.");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

// Steps run one after another, so a quick second key acts on the result of the first.
let queue = Promise.resolve();
let waiting = 0;
function inTurn(work) {
  document.body.ariaBusy = ++waiting > 0;
  queue = queue
    .then(() => (($("refusal").textContent = ""), work()))
    .catch((error) => (($("refusal").textContent = error.message), inputs[at]?.focus()))
    .finally(() => (document.body.ariaBusy = --waiting > 0));
}

// ---- Drawing ----

const words = (step) => (typeof step === "number" ? step + 1 : step.replaceAll("_", " "));
const isOpen = (field) => field.reasons.length > 0 && !field.state;

function drawRecords() {
  const count = (status) => records.filter((record) => record.status === status).length;
  $("tally").textContent =
    `${count("doubtful")} to review, ${count("approved")} approved, ` +
    `${count("rejected")} rejected, ${count("clear")} with no doubt`;
  records.forEach((record, n) => {
    const item = $("records").children[n] ?? $("records").appendChild(element("li", "", record.name));
    Object.assign(item, { className: record.status, ariaCurrent: n === number ? "true" : null });
    item.onclick = () => inTurn(() => saveTyping().then(() => open(n)));
  });
  $("records").children[number]?.scrollIntoView({ block: "nearest" });
}

function drawChecks(checks) {
  const line = (check) => element("li", check.passed ? "" : "failed", check.message);
  $("checks").replaceChildren(...checks.map(line));
}

function draw(fresh) {
  view = fresh;
  records[number].status = view.status;
  $("name").textContent = view.name;
  $("remarks").replaceChildren(...view.remarks.map((remark) => element("li", "", remark)));
  let group = "";
  const rows = [];
  inputs = view.fields.map((field, n) => {
    const own = field.path.slice(0, -1).map(words).join(" ");
    if (own !== group) rows.push(element("div", "group", (group = own)));
    const row = element("label", field.state ?? (isOpen(field) ? "doubtful" : ""));
    const input = Object.assign(element("input", ""), { name: field.path.join("."), spellcheck: false });
    input.value = input.defaultValue = (field.text ?? "").replace(/\s+/g, " ");
    if (field.text === null) Object.assign(input, { readOnly: true, placeholder: "none: Alt A adds one" });
    input.onfocus = () => n !== at && inTurn(() => saveTyping().then(() => focus(n)));
    input.oninput = preview;
    row.append(element("span", "", words(field.path.at(-1) ?? "value")), input);
    rows.push(row);
    return input;
  });
  const scrolled = $("fields").scrollTop;
  $("fields").replaceChildren(...rows);
  $("fields").scrollTop = scrolled;
  drawChecks(view.checks);
  drawRecords();
}

function drawPage() {
  const source = view.fields[at]?.source;
  const title = `Page ${page}` + (view.pages.length > 1 ? ` of ${view.pages.join(", ")}` : "");
  const sides = source?.page === page ? source.box : null;
  showPage(`/records/${number}/pages/${page}`, title, sides, whole);
}

// With no such field, the focus goes to Approve.
function focus(n) {
  at = inputs[n] ? n : -1;
  const field = view.fields[at];
  (inputs[at] ?? $("approve")).focus();
  inputs[at]?.select();
  const printed = field?.source ? [`The box holds: ${field.source.text}`] : [];
  $("reason").textContent = [...(field?.reasons ?? []), ...printed].join(" ");
  page = field?.source?.page ?? page;
  drawPage();
}

// ---- What the keys do ----

async function open(n) {
  const fresh = await call(`/records/${n}`);
  [number, page] = [n, fresh.pages[0]];
  draw(fresh);
  focus(view.fields.findIndex(isOpen));
}

async function decide(action, path, text) {
  draw(await call(`/records/${number}`, { action, path, text }));
}

const enter = () => decide("enter", view.fields[at].path, inputs[at].value);

async function saveTyping() {
  if (inputs[at] && inputs[at].value !== inputs[at].defaultValue) await enter();
}

async function preview({ target }) {
  const step = { action: "preview", path: view.fields[inputs.indexOf(target)].path, text: target.value };
  const checks = await call(`/records/${number}`, step).catch(() => view.checks); // half typed
  if (target.isConnected && target.value === step.text) drawChecks(checks);
}

// The path of the list item that holds a field, or null.
function lineOf(field) {
  const depth = field?.path.findLastIndex((step) => typeof step === "number") ?? -1;
  return depth < 0 ? null : field.path.slice(0, depth + 1);
}

const startsWith = (path, start) => start.every((step, n) => path[n] === step);

async function acceptAndGoOn() {
  if (at < 0) return conclude("approve");
  const line = lineOf(view.fields[at]);
  if (view.fields[at].text !== null) await enter();
  const next = view.fields[at + 1];
  if (line && next?.state === "corrected" && !next.text && startsWith(next.path, line)) {
    return focus(at + 1); // a line that was just added
  }
  const later = view.fields.findIndex((field, n) => n > at && isOpen(field));
  focus(later < 0 ? view.fields.findIndex((field) => isOpen(field) && field.text !== null) : later);
}

async function conclude(action) {
  await saveTyping();
  await decide(action);
  records = await call("/records"); // what is a duplicate may have changed
  const order = records.map((_, n) => (number + 1 + n) % records.length);
  const next = order.find((n) => records[n].status === "doubtful");
  if (next !== undefined) return open(next);
  drawRecords();
  focus(-1);
  $("reason").textContent = "Nothing is left to review. Run vlscore export.";
}

// After the line that has the focus, or else in the list that has it, or else in the last list.
async function addLine() {
  await saveTyping();
  const isInList = (field) => field && (field.text === null || lineOf(field));
  const field = isInList(view.fields[at]) ? view.fields[at] : view.fields.findLast(isInList);
  if (!field) throw new Error("This document has no list.");
  const line = field.text === null ? [...field.path, -1] : lineOf(field);
  const path = [...line.slice(0, -1), line.at(-1) + 1];
  await decide("add", path);
  focus(view.fields.findIndex((each) => startsWith(each.path, path)));
}

async function removeLine() {
  const line = lineOf(view.fields[at]);
  if (!line) throw new Error("Go to a value of the line first.");
  const first = view.fields.findIndex((field) => startsWith(field.path, line));
  await decide("remove", line);
  focus(Math.min(first, view.fields.length - 1));
}

async function move(by) {
  await saveTyping();
  focus(at < 0 ? (by < 0 ? inputs.length - 1 : 0) : Math.max(at + by, 0));
}

function turn(by) {
  page = view.pages[view.pages.indexOf(page) + by] ?? page;
  drawPage();
}

const toRecord = (by) => records[number + by] && saveTyping().then(() => open(number + by));

const buttons = {
  approve: () => conclude("approve"),
  reject: () => conclude("reject"),
  add: addLine,
  remove: removeLine,
  undo: () => decide("undo").then(() => focus(Math.min(at, inputs.length - 1))),
};
const keys = {
  Enter: acceptAndGoOn,
  Escape: () => (draw(view), focus(at)),
  ArrowUp: () => move(-1),
  ArrowDown: () => move(1),
  PageUp: () => toRecord(-1),
  PageDown: () => toRecord(1),
  "Ctrl Enter": buttons.approve,
  "Alt KeyX": buttons.reject,
  "Alt KeyA": buttons.add,
  "Alt KeyR": buttons.remove,
  "Alt KeyZ": buttons.undo,
  "Alt KeyW": () => ((whole = !whole), drawPage()),
  "Alt ArrowUp": () => turn(-1),
  "Alt ArrowDown": () => turn(1),
};

for (const [id, work] of Object.entries(buttons)) $(id).onclick = () => inTurn(work);

document.onkeydown = (event) => {
  const held = (event.ctrlKey || event.metaKey ? "Ctrl " : "") + (event.altKey ? "Alt " : "");
  // Alt changes the letter on some keyboards, so a letter goes by its name if it kept one.
  const letter = /^[a-z]$/i.test(event.key) ? `Key${event.key.toUpperCase()}` : event.code;
  const name = held + (event.altKey ? letter : event.key);
  if (!view || !keys[name] || event.isComposing) return;
  if (name === "Enter" && event.target.tagName === "BUTTON" && !event.repeat) return; // its click
  event.preventDefault();
  // A key that is held down must not approve one document after another.
  if (!event.repeat || name.startsWith("Arrow")) inTurn(keys[name]);
};

inTurn(async () => {
  records = await call("/records");
  if (records.length) await open(Math.max(0, records.findIndex((each) => each.status === "doubtful")));
});

// Unpacks the tests that the page does not list, and reads out the cells of large maps.
// Text from nodes is only ever set as text.
"use strict";

const chosen = document.getElementById("chosen");
const pickers = ["from", "to"].map((id) => document.getElementById(id));
const readout = document.getElementById("readout");
const GRADES = ["failed", "timeout", "slow", "warn", "crowded", "pass"];
let opener = null; // gets the focus again when the reader goes back

function add(parent, tag, text, style = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = style;
  return element;
}

function unpack(pack) {
  const bytes = Uint8Array.from(atob(pack.textContent), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function testsOf(initiator) {
  const packs = [...document.querySelectorAll("script[data-node]")];
  const pack = packs.find((element) => element.dataset.node === initiator);
  return pack ? unpack(pack) : [];
}

function addTest(test) {
  const details = add(chosen, "details", "");
  const summary = add(details, "summary", "");
  add(summary, "span", test.status, `key ${test.grade}`);
  summary.append(` ${test.summary} `);
  add(summary, "span", test.id, "about");
  for (const line of test.lines) add(details, "p", line);
  for (const [title, text] of test.texts) {
    add(details, "h3", title);
    add(details, "pre", text);
  }
  return details;
}

// The address holds the pair, so that it can be sent on and Back returns to the map.
async function showAddressed() {
  const address = location.hash;
  const { from, to, case: name, rail } = Object.fromEntries(new URLSearchParams(address.slice(1)));
  if (from === undefined || to === undefined) {
    if (chosen.hasChildNodes() && !address) opener?.focus({ preventScroll: true });
    chosen.replaceChildren();
    return;
  }
  const tests = (await Promise.all([...new Set([from, to])].map(testsOf))).flat();
  if (address !== location.hash) return;
  tests.sort((a, b) => GRADES.indexOf(a.grade) - GRADES.indexOf(b.grade));
  const going = (a, b) => tests.filter(({ flow }) => (flow[0] ?? "") === a && (flow.at(-1) ?? "") === b);
  const [there, back] = [going(from, to), from === to ? [] : going(to, from)];
  // Each pack has its worst test first, and that is the one that a map of all rails shows.
  const clicked = there.find(({ cell }) => cell && cell[0] === name && (rail === undefined || `${cell[1]}` === rail));
  const heading = (a, b, own) => `From ${a} to ${b}: ${own.length ? `${own.length} test(s)` : "not tested"}`;
  [pickers[0].value, pickers[1].value] = [from, to];
  chosen.replaceChildren();
  const title = add(chosen, "h3", heading(from, to, there));
  if (clicked) addTest(clicked).open = true;
  else if (name && there.length) add(chosen, "p", `Not tested in ${name}, but otherwise:`);
  there.filter((test) => test !== clicked).forEach(addTest);
  if (back.length) add(chosen, "h3", heading(to, from, back));
  back.forEach(addTest);
  title.tabIndex = -1;
  title.focus({ preventScroll: true });
  chosen.scrollIntoView();
}

function choose(where, source) {
  const before = location.hash;
  opener = source;
  location.hash = new URLSearchParams(where);
  if (location.hash === before) showAddressed();
}

function placeReadout(cell) {
  const { clientWidth, clientHeight } = document.documentElement;
  const { width, height } = readout.getBoundingClientRect();
  const below = cell.bottom + 12;
  const top = below + height < clientHeight ? below : cell.top - 12 - height;
  readout.style.left = `${Math.max(4, Math.min(cell.right + 8, clientWidth - width - 4))}px`;
  readout.style.top = `${Math.max(4, Math.min(top, clientHeight - height - 4))}px`;
}

function enliven(map) {
  const nodes = JSON.parse(map.dataset.nodes);
  const cursor = map.querySelector(".cursor");
  const within = (place) => Math.max(0, Math.min(nodes.length - 1, Math.floor(place)));
  let [row, column] = [0, 0];
  let texts = null;

  async function moveTo(y, x, follow) {
    [row, column] = [within(y), within(x)];
    cursor.setAttribute("y", row);
    cursor.setAttribute("x", column);
    map.classList.add("pointed");
    if (follow) cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
    const cells = await (texts ??= unpack(map.nextElementSibling));
    if (!map.classList.contains("pointed")) return;
    readout.textContent = `from ${nodes[row]} to ${nodes[column]}: ${cells[row][column] ?? "not tested"}`;
    placeReadout(cursor.getBoundingClientRect());
  }
  function point(event) {
    const box = map.querySelector(".cells").getBoundingClientRect();
    const [y, x] = [(event.clientY - box.top) / box.height, (event.clientX - box.left) / box.width];
    moveTo(y * nodes.length, x * nodes.length, false);
  }
  function leave() {
    map.classList.remove("pointed");
    readout.textContent = "";
  }
  function open() {
    leave();
    choose({ from: nodes[row], to: nodes[column], case: map.dataset.case }, map);
  }

  map.addEventListener("mousemove", point);
  map.addEventListener("click", (event) => (point(event), open()));
  map.addEventListener("mouseleave", leave);
  map.addEventListener("blur", leave);
  map.addEventListener("focus", () => map.matches(":focus-visible") && moveTo(row, column, false));
  map.addEventListener("keydown", (event) => {
    const step = event.shiftKey ? 8 : 1;
    const moves = { ArrowUp: [-step, 0], ArrowDown: [step, 0], ArrowLeft: [0, -step], ArrowRight: [0, step] };
    if (event.altKey || event.ctrlKey || event.metaKey) return; // such as the browser's Back
    if (event.key in moves) moveTo(row + moves[event.key][0], column + moves[event.key][1], true);
    else if (event.key === "Enter") open();
    else if (event.key === "Escape") leave();
    else return;
    event.preventDefault();
  });
}

if (chosen) {
  const button = document.getElementById("show");
  button.addEventListener("click", () => choose({ from: pickers[0].value, to: pickers[1].value }, button));
  document.querySelectorAll("svg.map").forEach(enliven);
  for (const table of document.querySelectorAll("table.map")) {
    table.addEventListener("click", ({ target }) => {
      opener = target;
      if (target.hash && target.hash === location.hash) showAddressed();
    });
  }
  addEventListener("hashchange", showAddressed);
  showAddressed();
}

// Unpacks the tests that the page does not list. Text from nodes is only ever set as text.
"use strict";

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

async function testsOf(initiator) {
  const packs = [...document.querySelectorAll("script[data-node]")];
  const pack = packs.find((element) => element.dataset.node === initiator);
  if (!pack) return [];
  const bytes = Uint8Array.from(atob(pack.textContent), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

async function show(first, second) {
  const chosen = document.getElementById("chosen");
  const tests = (await Promise.all([...new Set([first, second])].map(testsOf))).flat();
  const ofPair = tests.filter(({ nodes }) =>
    first === second ? new Set(nodes).size < 2 : nodes.includes(first) && nodes.includes(second),
  );
  chosen.replaceChildren();
  add(chosen, "h3", `${ofPair.length} test(s) of ${first} and ${second}`);
  for (const test of ofPair) {
    const details = add(chosen, "details", "");
    add(details, "summary", `${test.status} ${test.id}`);
    for (const line of test.lines) add(details, "p", line);
    for (const [title, text] of test.texts) {
      add(details, "h3", title);
      add(details, "pre", text);
    }
  }
  chosen.scrollIntoView();
}

document.getElementById("show")?.addEventListener("click", () => {
  show(...[...document.querySelectorAll("select")].map((select) => select.value));
});

for (const map of document.querySelectorAll("svg.map")) {
  const nodes = JSON.parse(map.dataset.nodes);
  const pairAt = (event) => {
    const box = map.getBoundingClientRect();
    const shares = [(event.clientY - box.top) / box.height, (event.clientX - box.left) / box.width];
    return shares.map((share) => nodes[Math.max(0, Math.min(nodes.length - 1, Math.floor(share * nodes.length)))]);
  };
  map.addEventListener("mousemove", (event) => {
    map.nextElementSibling.textContent = pairAt(event).join(" to ");
  });
  map.addEventListener("click", (event) => {
    if (document.getElementById("chosen")) show(...pairAt(event));
    else document.getElementById("tests").scrollIntoView();
  });
}

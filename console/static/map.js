// The fleet's map: one cell a GPU, by model and node. The cells shrink as the fleet grows, and grow as it is filtered.

const map = document.getElementById("map");
const detail = document.getElementById("map-detail");
const text = document.getElementById("map-filter");
const states = [...document.querySelectorAll("button[data-state]")];
const gpus = JSON.parse(document.getElementById("gpus").textContent);
const manyClusters = gpus.some((gpu) => gpu.cluster !== gpus[0].cluster);
const invitation = detail.textContent;
let shown = [];
let cells = [];

const element = (tag, className, textContent = "") => Object.assign(document.createElement(tag), { className, textContent });

function describe(gpu) {
  const known = (value, unit) => (value === null ? "" : `${Math.round(value)}${unit}`);
  return [
    `${gpu.node} GPU ${gpu.gpu_index ?? ""}`.trim(),
    gpu.state === "held" ? "held, use unknown" : gpu.state,
    gpu.problem.replaceAll("_", " "),
    known(gpu.util_percent, "% used"),
    known(gpu.memory_percent, "% of memory"),
    known(gpu.power_watts, " W"),
    known(gpu.temperature_celsius, " °C"),
  ].filter(Boolean).join(" · ");
}

function cell(gpu, index, isLarge) {
  const link = element("a", gpu.state, isLarge && gpu.util_percent !== null && gpu.held_fraction ? Math.round(gpu.util_percent) : "");
  if (gpu.gpu_uuid) {
    const query = new URLSearchParams(location.search);
    query.set("cluster", gpu.cluster);
    query.set("uuid", gpu.gpu_uuid);
    link.href = `gpu?${query}`;
  }
  link.tabIndex = index === 0 ? 0 : -1; // one stop for Tab; the arrow keys do the rest
  link.dataset.index = index;
  link.ariaLabel = describe(gpu);
  return link;
}

function draw() {
  const words = text.value.toLowerCase().split(/\s+/);
  const chosen = states.filter((button) => button.ariaPressed === "true").map((button) => button.dataset.state);
  shown = gpus.filter((gpu) => {
    const names = `${gpu.cluster} ${gpu.node} ${gpu.gpu_model} ${gpu.gpu_uuid}`.toLowerCase();
    return (!chosen.length || chosen.includes(gpu.state)) && words.every((word) => names.includes(word));
  });
  const size = shown.length <= 256 ? "large" : shown.length <= 2500 ? "medium" : "small";
  cells = shown.map((gpu, index) => cell(gpu, index, size === "large"));
  const title = (gpu) => `${manyClusters ? `${gpu.cluster} · ` : ""}${gpu.gpu_model || "Unknown model"}`;
  const groups = [...Map.groupBy(shown.keys(), (index) => title(shown[index]))].map(([name, members]) => {
    const group = element("section", "model");
    const nodes = element("div", "nodes");
    for (const [nodeName, own] of Map.groupBy(members, (index) => shown[index].node)) {
      const node = element("div", "node");
      if (size === "large") node.append(element("span", "name", nodeName));
      node.append(...own.map((index) => cells[index]));
      nodes.append(node);
    }
    group.append(element("h3", "", `${name} · ${members.length.toLocaleString("en")}`), nodes);
    return group;
  });
  map.className = size;
  map.replaceChildren(...(groups.length ? groups : [element("p", "empty", "No GPU matches.")]));
}

function pointAt(event) {
  const gpu = shown[event.target.dataset.index];
  detail.textContent = gpu ? describe(gpu) : invitation;
}

// Left and right go by GPU, up and down by node.
function move(event) {
  const index = Number(event.target.dataset.index);
  const node = event.target.parentElement;
  const wanted = {
    ArrowRight: index + 1,
    ArrowLeft: index - 1,
    ArrowDown: Number(node.querySelector("a:last-of-type").dataset.index) + 1,
    ArrowUp: Number(cells[node.querySelector("a").dataset.index - 1]?.parentElement.querySelector("a").dataset.index),
    Home: 0,
    End: cells.length - 1,
  }[event.key];
  if (!cells[wanted]) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  cells[wanted].tabIndex = 0;
  cells[wanted].focus();
}

for (const button of states) {
  button.addEventListener("click", () => {
    button.ariaPressed = button.ariaPressed !== "true";
    draw();
  });
}
text.addEventListener("input", draw);
map.addEventListener("mouseover", pointAt);
map.addEventListener("focusin", pointAt);
map.addEventListener("keydown", move);
draw();

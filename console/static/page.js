// What every page has: the theme switch, menus that submit their form, and keyboard shortcuts.

const root = document.documentElement;

function switchTheme() {
  root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
  dispatchEvent(new Event("themechange"));
}

document.getElementById("theme")?.addEventListener("click", switchTheme);

for (const menu of document.querySelectorAll("select[data-submits]")) {
  menu.addEventListener("change", () => menu.form.requestSubmit());
}

let previousKey = "";
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    document.querySelector("details.menu[open]")?.removeAttribute("open");
    if (event.target.matches("input")) event.target.blur();
  }
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (previousKey === "g") {
    document.querySelector(`nav a[data-key="${CSS.escape(event.key)}"]`)?.click();
  } else if (event.key === "/") {
    event.preventDefault();
    document.getElementById("search")?.select();
  } else if (event.key === "t") {
    switchTheme();
  }
  previousKey = event.key;
});

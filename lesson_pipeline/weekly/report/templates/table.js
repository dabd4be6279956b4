// The list of lessons. Its search, filter and order live in the address, so the controls and the rows always agree.
const table = document.getElementById("table");
const search = document.getElementById("search");
const show = document.getElementById("show");
const rows = [...document.getElementById("rows").children].map((element, order) => {
  const name = element.querySelector("a").textContent;
  const { words, ...keys } = element.dataset;
  return { ...keys, element, order, name, words: `${name} ${words}`.toLowerCase() };
});
let order = "order";

/** A word that is a path also finds the lesson when it starts above the workspace. */
function hasWord(row, word) {
  const name = row.name.toLowerCase();
  return row.words.includes(word) || [`/${name}.md`, `/${name}/skill.md`].some((end) => word.endsWith(end));
}

function filterRows() {
  const text = search.value.toLowerCase().replaceAll("\\", "/").trim();
  const words = text.split(/\s+/);
  let shown = 0;
  for (const row of rows) {
    const isFound = hasWord(row, text) || words.every((word) => hasWord(row, word));
    const fits = isFound && (!show.value || row.show.split(" ").includes(show.value));
    row.element.hidden = !fits;
    shown += fits;
  }
  document.getElementById("shown").textContent = `${shown} of ${rows.length}`;
  document.getElementById("none").hidden = shown > 0;
}

/** A leading minus reverses. A lesson with no value goes last either way: missing is not zero. */
function sortRows(wanted) {
  const key = wanted.replace(/^-/, "");
  const sign = key === wanted ? 1 : -1;
  for (const button of table.querySelectorAll("[data-sort]")) {
    button.parentElement.ariaSort = button.dataset.sort === key ? (sign > 0 ? "ascending" : "descending") : null;
  }
  if (wanted === order) return;
  order = wanted;
  const sorted = [...rows].sort(({ [key]: a }, { [key]: b }) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (key === "name" ? a.localeCompare(b) : a - b);
  });
  document.getElementById("rows").append(...sorted.map((row) => row.element));
}

function restoreList(query) {
  const asked = new URLSearchParams(query);
  search.value = asked.get("search") ?? "";
  show.value = asked.get("show") ?? "";
  if (show.selectedIndex < 0) show.value = "";
  sortRows(asked.get("sort") ?? "order");
  filterRows();
}

/** The address of the list as it was last seen. */
function listAddress() {
  const state = { search: search.value, show: show.value, sort: order === "order" ? "" : order };
  const query = String(new URLSearchParams(Object.entries(state).filter(([, value]) => value)));
  return `#lessons${query && "?"}${query}`;
}

function changeList() {
  history.replaceState(null, "", listAddress());
  filterRows();
}

search.addEventListener("input", changeList);
show.addEventListener("change", changeList);
table.addEventListener("click", (event) => {
  const key = event.target.closest("[data-sort]")?.dataset.sort;
  if (!key) return;
  sortRows(order === key ? `-${key}` : key);
  changeList();
  scrollBy(0, Math.min(0, table.getBoundingClientRect().top));
});

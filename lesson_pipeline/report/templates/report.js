"use strict";
const table = document.getElementById("table");
if (table) {
  const rows = [...table.tBodies];
  const search = document.getElementById("search");
  const verdict = document.getElementById("verdict");

  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const fits = !verdict.value || row.dataset.verdict === verdict.value;
      row.hidden = !(fits && words.every((word) => row.dataset.text.includes(word)));
    }
    document.getElementById("shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  };

  const setOpen = (row, isOpen) => {
    row.querySelector(".evidence").hidden = !isOpen;
    row.querySelector(".open").setAttribute("aria-expanded", isOpen);
  };

  // A lesson with no value goes last in both directions: missing is not zero.
  const sort = (button) => {
    const key = button.dataset.sort;
    const sign = button.parentElement.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const header of table.tHead.rows[0].cells) header.removeAttribute("aria-sort");
    button.parentElement.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    rows.sort(({ dataset: { [key]: a } }, { dataset: { [key]: b } }) => {
      if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
      return sign * (key === "lesson" ? a.localeCompare(b) : a - b);
    });
    table.append(...rows);
  };

  const show = (lesson) => {
    const row = rows.find((each) => each.dataset.lesson === lesson);
    search.value = verdict.value = "";
    filter();
    setOpen(row, true);
    row.querySelector(".open").focus({ preventScroll: true });
    row.scrollIntoView({ block: "center" });
  };

  document.addEventListener("click", (event) => {
    const header = event.target.closest("[data-sort]");
    const link = event.target.closest("a[data-lesson]");
    const line = event.target.closest("#table tbody tr:not(.evidence)");
    if (header) sort(header);
    if (line) setOpen(line.parentElement, line.nextElementSibling.hidden);
    if (link) {
      event.preventDefault();
      show(link.dataset.lesson);
    }
  });
  search.addEventListener("input", filter);
  verdict.addEventListener("change", filter);
  filter();
}

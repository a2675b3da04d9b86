// A table is drawn when it is opened, and then only its first rows that match the filter.
const MOST_ROWS = 200;
const shown = cell => typeof cell === "boolean" ? (cell ? "yes" : "no")
  : typeof cell === "number" ? (Number.isInteger(cell) ? String(cell) : cell.toFixed(3))
  : String(cell ?? "").replaceAll("\n", "↵");

for (const box of document.querySelectorAll("details.table")) {
  const draw = () => {
    const {columns, rows, csv} = box.data ??= JSON.parse(box.querySelector("script").textContent);
    const words = box.querySelector("input").value.toLowerCase().split(/\s+/);
    const kept = rows.map(row => row.map(shown))
      .filter(row => words.every(word => row.some(cell => cell.toLowerCase().includes(word))));
    const table = box.querySelector("table");
    table.replaceChildren();
    [columns, ...kept.slice(0, MOST_ROWS)].forEach((cells, index) => table.insertRow().append(
      ...cells.map(cell => Object.assign(document.createElement(index ? "td" : "th"), {textContent: cell}))));
    box.querySelector("output").value =
      `${kept.length > MOST_ROWS ? `The first ${MOST_ROWS} of ` : ""}${kept.length.toLocaleString("en")} rows`;
    const link = box.querySelector("a");
    link.href ||= URL.createObjectURL(new Blob([csv], {type: "text/csv"}));
  };
  box.ontoggle = box.querySelector("input").oninput = draw;
  if (box.open) draw();
}

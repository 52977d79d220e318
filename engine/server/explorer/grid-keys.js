// Makes a table one stop for the Tab key, within which the arrow keys move from cell to cell.

/** How many rows Page Up and Page Down move. */
const PAGE_ROWS = 15;

/** @type {Record<string, [down: number, across: number]>} */
const MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [-PAGE_ROWS, 0],
  PageDown: [PAGE_ROWS, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

/** @param {HTMLTableElement} table */
export function addGridKeys(table) {
  const grid = gridOf(table);
  for (const cell of table.querySelectorAll("th, td")) cell.setAttribute("tabindex", "-1");
  let stop = table.tBodies[0].rows[0]?.cells[0] ?? grid[0][0];
  stop.tabIndex = 0;

  table.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLTableCellElement)) return;
    stop.tabIndex = -1;
    stop = target;
    stop.tabIndex = 0;
  });
  table.addEventListener("keydown", (event) => {
    if (event.target !== stop || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Enter" || event.key === " ") stop.click();
    else if (event.key === "k") stop.querySelector("button")?.click();
    else if (event.key in MOVES) neighbour(grid, stop, MOVES[event.key]).focus();
    else return;
    event.preventDefault();
  });
}

/**
 * The cell at each row and column. One that spans several is at each of them.
 * @param {HTMLTableElement} table
 */
function gridOf(table) {
  /** @type {HTMLTableCellElement[][]} */
  const grid = Array.from(table.rows, () => []);
  for (const [top, row] of [...table.rows].entries()) {
    let left = 0;
    for (const cell of row.cells) {
      while (grid[top][left]) left++;
      for (const line of grid.slice(top, top + cell.rowSpan)) {
        for (let across = 0; across < cell.colSpan; across++) line[left + across] = cell;
      }
    }
  }
  return grid;
}

/**
 * @param {HTMLTableCellElement[][]} grid
 * @param {HTMLTableCellElement} cell
 * @param {[down: number, across: number]} move
 */
function neighbour(grid, cell, [down, across]) {
  const top = /** @type {HTMLTableRowElement} */ (cell.parentElement).rowIndex;
  const row = top + down + (down > 0 ? cell.rowSpan - 1 : 0);
  const column = grid[top].indexOf(cell) + across + (across > 0 ? cell.colSpan - 1 : 0);
  return nearest(nearest(grid, row), column);
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {number} index
 */
function nearest(items, index) {
  return items[Math.min(Math.max(index, 0), items.length - 1)];
}

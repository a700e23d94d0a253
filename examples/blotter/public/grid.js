// A grid that has elements only for the rows that it is given, in a scroller as tall as all the rows together.

const ROW_PX = 28;
/** Rows beyond each end of the viewport, which are there already when the user scrolls to them. */
const SPARE_ROWS = 30;
/** The window moves in steps of this many rows, so that it does not change with every pixel. */
const STEP_ROWS = 10;
const FLASH_COLOURS = { up: '#1fbf7577', down: '#f0506877', other: '#5b9dff55' };

export function element(tag, text = '', dataset = {}, role = null) {
  const made = Object.assign(document.createElement(tag), { textContent: text, role });
  Object.assign(made.dataset, dataset);
  return made;
}

export class Grid {
  #root;
  #settings;
  #head = element('div', '', {}, 'row');
  #body = element('div', '', {}, 'rowgroup');
  /** By name: the row that is drawn, its index and its element. */
  #drawn = new Map();
  /** What the next frame is to draw. */
  #next;
  #window = '';

  /** `onViewChanged` gets the options of the query that the user has changed. */
  constructor(root, settings) {
    this.#root = root;
    this.#settings = settings;
    for (const { title, path } of settings.columns) {
      const cell = element('div', '', { path: path ?? '' }, 'columnheader');
      cell.append(Object.assign(element('button', title), { onclick: () => this.#sortBy(cell) }));
      this.#head.append(cell);
    }
    this.#showOrder(settings.orderBy);
    root.append(this.#head, this.#body);
    root.tabIndex = 0;
    root.addEventListener('scroll', () => this.#followViewport(), { passive: true });
    new ResizeObserver(() => this.#followViewport()).observe(root);
  }

  /** However often it is called, it draws once a frame. */
  show(rows, offset, count) {
    if (!this.#next) requestAnimationFrame(() => this.#draw());
    this.#next = { rows, offset, count };
  }

  scrollToTop() {
    this.#root.scrollTop = 0;
    this.#followViewport();
  }

  #followViewport() {
    const { scrollTop, clientHeight } = this.#root;
    const offset = Math.max(0, STEP_ROWS * Math.floor(scrollTop / ROW_PX / STEP_ROWS) - SPARE_ROWS);
    const limit = Math.ceil(clientHeight / ROW_PX) + STEP_ROWS + 2 * SPARE_ROWS;
    if (this.#window === `${offset} ${limit}`) return;
    this.#window = `${offset} ${limit}`;
    this.#settings.onViewChanged({ offset, limit });
  }

  #sortBy({ dataset: { path }, ariaSort }) {
    const orderBy = path ? [[path, ariaSort === 'descending' ? 'asc' : 'desc']] : [];
    this.#showOrder(orderBy);
    this.#settings.onViewChanged({ orderBy });
    this.scrollToTop();
  }

  /** Without an order, rows go by name. */
  #showOrder([[path, direction] = ['', 'asc']]) {
    for (const cell of this.#head.children) {
      cell.ariaSort = cell.dataset.path === path ? `${direction}ending` : null;
    }
  }

  #draw() {
    const { rows, offset, count } = this.#next;
    this.#next = undefined;
    this.#root.ariaRowCount = count + 1;
    this.#body.style.height = `${count * ROW_PX}px`;
    const names = new Set(rows.map(({ name }) => name));
    const spare = [...this.#drawn].filter(([name]) => !names.has(name));
    for (const [name] of spare) this.#drawn.delete(name);

    for (const [at, row] of rows.entries()) {
      const known = this.#drawn.get(row.name);
      const line = known ?? spare.pop()?.[1] ?? this.#addLine();
      // A row that has not changed is the same object, so most need no work.
      if (line.row !== row) this.#fill(line, row, known?.row);
      if (line.index !== offset + at) {
        line.index = offset + at;
        line.element.style.top = `${line.index * ROW_PX}px`;
        line.element.ariaRowIndex = line.index + 2;
      }
      this.#drawn.set(row.name, line);
    }
    for (const [, line] of spare) line.element.remove();
  }

  #addLine() {
    const { columns, action } = this.#settings;
    const cells = columns.map(({ path = '' }) => element('div', '', { path }, 'cell'));
    const line = { element: element('div', '', {}, 'row'), cells, button: element('button', action.title) };
    line.button.onclick = () => action.run(line.row);
    line.element.append(...cells, line.button);
    this.#body.append(line.element);
    return line;
  }

  /** `former` is the same record as it was last drawn. Its cells that have changed flash. */
  #fill(line, row, former) {
    const { columns, action } = this.#settings;
    line.row = row;
    line.button.hidden = !action.isOffered(row.value);
    for (const [index, { path, text, format = String, share }] of columns.entries()) {
      const [cell, value, before] = [line.cells[index], row.value[path], former?.value[path]];
      if (share) cell.style.setProperty('--share', `${100 * share(row.value)}%`);
      if (former && value === before) continue;
      cell.textContent = text?.(row) ?? format(value);
      if (typeof value === 'string') cell.dataset.value = value;
      cell.flash?.cancel();
      if (!former) continue;
      const backgroundColor = FLASH_COLOURS[path !== 'price' ? 'other' : value > before ? 'up' : 'down'];
      cell.flash = cell.animate([{ backgroundColor, offset: 0 }], { duration: 900, easing: 'ease-in' });
    }
  }
}

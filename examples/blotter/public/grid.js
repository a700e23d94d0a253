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
  /** As tall as all the rows. It has a spacer for those ahead of the window, and then the window's. */
  #track = element('div');
  #spacer = element('div');
  #body = element('div', '', {}, 'rowgroup');
  /** By name: the row that is drawn, its index and its element. */
  #drawn = new Map();
  /** What the next frame is to draw. */
  #next;
  #window = '';
  #viewportPx = 0;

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
    this.#track.append(this.#spacer, this.#body);
    root.append(this.#head, this.#track);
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
    this.#viewportPx = clientHeight;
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
    this.#track.style.height = `${count * ROW_PX}px`;
    this.#spacer.style.height = `${Math.min(offset, count) * ROW_PX}px`;
    // The window scrolls until its first or last row reaches the edge of the viewport, and sticks there. So the grid is
    // never blank, even if the user drags the scroll bar faster than rows arrive.
    const height = rows.length * ROW_PX;
    const inset = `${Math.min(0, this.#viewportPx - height)}px`;
    Object.assign(this.#body.style, { height: `${height}px`, top: inset, bottom: inset });
    const names = new Set(rows.map(({ name }) => name));
    const spare = [...this.#drawn].filter(([name]) => !names.has(name));
    for (const [name] of spare) this.#drawn.delete(name);

    for (const [at, row] of rows.entries()) {
      const known = this.#drawn.get(row.name);
      const line = known ?? spare.pop()?.[1] ?? this.#addLine();
      // A row that has not changed is the same object, so most need no work.
      if (line.row !== row) this.#fill(line, row, known?.row);
      if (line.at !== at) line.element.style.top = `${at * ROW_PX}px`;
      if (line.index !== offset + at) line.element.ariaRowIndex = offset + at + 2;
      Object.assign(line, { at, index: offset + at });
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

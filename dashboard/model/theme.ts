import { Model } from './model.ts';

const THEME_KEY = 'millrace-theme';

/** Light or dark: as the system has it, until the user chooses. */
class Theme extends Model {
  readonly #system = matchMedia('(prefers-color-scheme: dark)');

  constructor() {
    super();
    this.#system.addEventListener('change', () => this.#apply());
    this.#apply();
  }

  get isDark(): boolean {
    const choice = localStorage.getItem(THEME_KEY);
    return choice ? choice === 'dark' : this.#system.matches;
  }

  toggle(): void {
    localStorage.setItem(THEME_KEY, this.isDark ? 'light' : 'dark');
    this.#apply();
  }

  #apply(): void {
    document.documentElement.dataset.theme = this.isDark ? 'dark' : 'light';
    this.changed();
  }
}

export const theme = new Theme();

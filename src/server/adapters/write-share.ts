/** What one connection may have unanswered without delaying the others. */
export interface WriteShare {
  readonly bytes: number;
  /** Resolves once `bytes` has been reconsidered, or to false if that is impossible for now. */
  adjust(): Promise<boolean>;
}

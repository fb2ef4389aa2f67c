/** The caller's surroundings, handed in so that no run depends on this process's own. */
export interface HostContext {
  cwd: string;
  env: Record<string, string | undefined>;
  /** The person's home folder. */
  home: string;
  user: string;
  /** `$CORDON_HOME`. */
  stateDir: string;
}

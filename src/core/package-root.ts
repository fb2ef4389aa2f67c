import { dirname } from "node:path";

/** Where Cordon is installed. This file and the bundle that holds it are both two folders down. */
export const PACKAGE_ROOT: string = dirname(dirname(import.meta.dirname));

import { npmPreset } from "../npm/preset.ts";
import { aptPreset } from "./apt.ts";
import { cratesPreset } from "./crates.ts";
import { githubPreset } from "./github.ts";
import { goPreset } from "./go.ts";
import { mavenPreset } from "./maven.ts";
import type { Preset } from "./preset.ts";
import { pypiPreset } from "./pypi.ts";

export const PRESETS: ReadonlyMap<string, Preset> = new Map(
  Object.entries({
    npm: npmPreset,
    pypi: pypiPreset,
    crates: cratesPreset,
    go: goPreset,
    maven: mavenPreset,
    apt: aptPreset,
    github: githubPreset,
  }),
);

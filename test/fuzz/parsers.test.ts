import { testTargets } from "./engine/fuzz.ts";
import { AGENTS } from "./targets/agents.ts";
import { BROKER } from "./targets/broker.ts";
import { CLOUD } from "./targets/cloud.ts";
import { GATEWAY } from "./targets/gateway.ts";
import { IMAGES } from "./targets/images.ts";
import { LINKS } from "./targets/links.ts";
import { SETTINGS } from "./targets/settings.ts";
import { STORED } from "./targets/stored.ts";

testTargets({ ...GATEWAY, ...LINKS, ...BROKER, ...CLOUD, ...AGENTS, ...SETTINGS, ...IMAGES, ...STORED });

import { type HttpResponse, readResponse, withBody } from "../../../http/message.ts";
import { Refusal } from "../../../refusal.ts";
import { unescapeXml } from "../xml.ts";

const MOST_LISTING_BYTES = 16 << 20;
const MOST_TOKENS = 10_000;
const MARKERS = ["marker", "start-after", "key-marker"];

/**
 * Keeps a listing within its own prefix. That parameter is not enough: SeaweedFS, for one, lists whatever folder a
 * marker or continuation token names.
 */
export class Listings {
  /** The continuation tokens that the server gave, each with its prefix. They are opaque, so no other is taken. */
  private readonly tokens = new Set<string>();

  checkStart(query: Map<string, string>): void {
    const prefix = query.get("prefix") ?? "";
    const stray = MARKERS.find((name) => query.get(name) && !query.get(name)?.startsWith(prefix));
    if (stray) throw new Refusal("prefix", `A listing's ${stray} must start with its prefix.`);
    const token = query.get("continuation-token");
    if (token && !this.tokens.has(`${prefix}\n${token}`)) {
      throw new Refusal("prefix", "The continuation token does not come from a listing of this prefix in this run.");
    }
  }

  async noteToken(query: Map<string, string>, response: HttpResponse): Promise<HttpResponse> {
    const body = await readResponse(response, MOST_LISTING_BYTES);
    const escaped = /<NextContinuationToken>([^<]+)</.exec(body.toString())?.[1];
    const token = escaped && unescapeXml(escaped);
    if (token) this.tokens.add(`${query.get("prefix") ?? ""}\n${token}`);
    const [oldest = ""] = this.tokens;
    if (this.tokens.size > MOST_TOKENS) this.tokens.delete(oldest);
    return withBody(response, body);
  }
}

import { invalid } from "../errors.ts";

export interface PageOptions {
  /** Left out: all of them. */
  limit?: number;
  /** An earlier page's `pagination.next`. */
  cursor?: string;
}

type Page<Key extends string, Item> = Record<Key, Item[]> & { pagination: { count: number; next: string | null } };

/** One page. Iterating it, or `toArray`, goes on through those after it. */
export type Paginator<Key extends string, Item> = Page<Key, Item> &
  AsyncIterable<Item> & { pages(): AsyncIterable<Page<Key, Item>>; toArray(): Promise<Item[]> };

export function paginate<Key extends string, Item extends { id: string }>(
  key: Key,
  items: Item[],
  { limit = Number.MAX_SAFE_INTEGER, cursor }: PageOptions,
): Paginator<Key, Item> {
  if (!Number.isInteger(limit) || limit < 1) throw invalid("limit", "Expected a whole number above 0.");
  const start = cursor === undefined ? 0 : items.findIndex(({ id }) => id === cursor);
  if (start < 0) throw invalid("cursor", "The list no longer has this place.", "Start again without a cursor.");
  const pageAt = (at: number): Page<Key, Item> => {
    const page = items.slice(at, at + limit);
    return { [key]: page, pagination: { count: page.length, next: items[at + limit]?.id ?? null } } as Page<Key, Item>;
  };
  return {
    ...pageAt(start),
    async *[Symbol.asyncIterator](): AsyncGenerator<Item> {
      yield* items.slice(start);
    },
    async *pages(): AsyncGenerator<Page<Key, Item>> {
      for (let at = start; at === start || at < items.length; at += limit) yield pageAt(at);
    },
    toArray: async (): Promise<Item[]> => items.slice(start),
  };
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(error: unknown): void;
}

/** A promise that is settled from outside. A rejection that nobody waits for is not an error. */
export function deferred<T>(): Deferred<T> {
  const settlers: Partial<Deferred<T>> = {};
  settlers.promise = new Promise<T>((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  settlers.promise.catch(() => {});
  return settlers as Deferred<T>;
}

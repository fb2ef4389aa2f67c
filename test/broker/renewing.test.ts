import { expect, onTestFinished, test, vi } from "vitest";
import { Renewing } from "../../src/broker/providers/renewing.ts";

test("a login that fails to load is tried once a second, however often it is asked for", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const load = vi.fn().mockRejectedValueOnce(new Error("no login")).mockResolvedValue({});
  const login = new Renewing(load);
  for (let count = 0; count < 3; count++) await expect(login.get()).rejects.toThrow("no login");
  expect(load).toHaveBeenCalledTimes(1);
  vi.advanceTimersByTime(1000);
  expect(await login.get()).toEqual({});
});

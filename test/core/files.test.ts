import { expect, test } from "vitest";
import { expandHome } from "../../src/core/files.ts";

test("only a tilde that stands for the person's own home is expanded, whatever that home is called", () => {
  const expanded = (text: string) => expandHome(text, "/home/$&");
  expect(["~", "~/", "~/a/~/b"].map(expanded)).toEqual(["/home/$&", "/home/$&/", "/home/$&/a/~/b"]);
  for (const text of ["", "~other/a", "a/~/b", "./~", "/~"]) expect(expanded(text)).toBe(text);
});

// src/core/files.ts imports these. The page uses only its pure functions.

function unavailable(): never {
  throw new Error("The console has no files.");
}

export const constants = {};
export {
  unavailable as accessSync,
  unavailable as readFileSync,
  unavailable as realpathSync,
  unavailable as renameSync,
  unavailable as statfsSync,
  unavailable as statSync,
  unavailable as unlinkSync,
  unavailable as writeFileSync,
};

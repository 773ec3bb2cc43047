interface Reason {
  text: string;
}

export function fail({ text }: Reason): never {
  throw new RangeError(text);
}

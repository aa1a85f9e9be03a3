// The conformance transform, for the `js` node.
console.log("started");

export default (input) => {
  const { id, note, numbers, place, price } = input;
  if (id % 7 === 3) return null;
  if (id % 101 === 5) throw new Error(`unlucky ${id}`);
  const row = { ...input };
  for (const [name, value] of Object.entries(input)) row[`${name}_copy`] = value;
  row.words = note?.split(" ").filter(Boolean).length;
  row.total = numbers?.reduce((sum, number) => sum + number, 0);
  if (typeof place?.name === "string") row.label = params.prefix + place.name;
  if (id % 2 === 0 && price !== null) row.price = -price;
  return id % 5 === 0 ? [0, 1, 2].map((part) => ({ ...row, part })) : { ...row, part: 0 };
};

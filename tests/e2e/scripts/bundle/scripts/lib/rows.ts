export interface Row {
  people: number;
}

export const total = (rows: Row[]): number => rows.reduce((sum, row) => sum + row.people, 0);

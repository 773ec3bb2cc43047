"""Turns a CSV file into an Excel workbook, with a row of totals."""

import argparse
import csv
import re

import xlsxwriter  # type: ignore


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("workbook")
    args = parser.parse_args()
    with open(args.table, newline="", encoding="utf-8-sig") as file:
        header, *rows = filter(None, csv.reader(file))

    with xlsxwriter.Workbook(args.workbook, {"strings_to_formulas": False, "strings_to_urls": False}) as workbook:
        sheet, bold = workbook.add_worksheet(), workbook.add_format({"bold": True})
        sheet.write_row(0, 0, header, bold)
        for column, name in enumerate(header):
            cells = [row[column] if column < len(row) else "" for row in rows]
            if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", cell) for cell in cells):
                numbers = list(map(float, cells))
                sheet.write_column(1, column, numbers)
                sheet.write_number(len(rows) + 1, column, sum(numbers), bold)
                print(f"{name}: {sum(numbers):.15g}")
            else:
                sheet.write_column(1, column, cells)


main()

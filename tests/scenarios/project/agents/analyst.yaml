description: Works on files.
tools: [sum_workbook, reverse_file]

# shellcheck shell=sh
# Loads a table of 190 MiB into lists.

python3 -c '
row = b",".join([b"x" * 999] * 4) + b"\n"
with open("/scratch/table.csv", "wb") as table:
    for _ in range(200):
        table.write(row * 250)
'
ready
python3 -c '
with open("/scratch/table.csv") as table:
    rows = [line.split(",") for line in table]
assert len(rows) == 50_000
'
finish

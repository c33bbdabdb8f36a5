# The chart as it ships.
{}

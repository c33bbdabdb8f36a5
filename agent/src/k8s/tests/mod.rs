mod refusals;
mod versions;

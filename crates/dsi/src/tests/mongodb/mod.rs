mod atlas;
mod checks;
mod dsi_cases;
mod real_server;

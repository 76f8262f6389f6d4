from robot_arena.reports.labelling.categories import load_categories as load_categories

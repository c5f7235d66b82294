"""Box geometry as SQL. Each argument is the alias of a table with the columns x0, y0, x1 and y1."""


def box_area(box: str) -> str:
    """Return SQL for a box's area."""
    return f"({box}.x1::float8 - {box}.x0) * ({box}.y1::float8 - {box}.y0)"


def box_gap(a: str, b: str, axis: str) -> str:
    """Return SQL for the gap between two boxes along the axis x or y. It is negative where they overlap."""
    return f"(greatest({a}.{axis}0, {b}.{axis}0)::float8 - least({a}.{axis}1, {b}.{axis}1))"


def shared_area(a: str, b: str) -> str:
    """Return SQL for the area of two boxes' intersection."""
    return f"least({box_gap(a, b, 'x')}, 0) * least({box_gap(a, b, 'y')}, 0)"


def same_object(a: str, b: str) -> str:
    """Return SQL for whether two boxes have an intersection over union above 0.5."""
    return f"3 * {shared_area(a, b)} > {box_area(a)} + {box_area(b)}"


def same_box(a: str, b: str) -> str:
    """Return SQL for whether two rows are one detection: they have the same frame, class and box."""
    columns = ("frame_id", "class_id", "x0", "y0", "x1", "y1")
    return " AND ".join(f"{a}.{column} = {b}.{column}" for column in columns)


def longer_side(box: str) -> str:
    """Return SQL for the greater of a box's width and height."""
    return f"greatest({box}.x1::float8 - {box}.x0, {box}.y1::float8 - {box}.y0)"

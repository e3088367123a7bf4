from typer.testing import CliRunner

from nightaudit.cli.app import app


def test_check_shows_the_roles_and_writes_the_parsed_cars(tmp_path):
    input_path, output_path = tmp_path / "cars.csv", tmp_path / "out.csv"
    input_path.write_text('Model;Engine;Asking\nKa;1248 CC;£8,000\nKa;?;"£9,500"\n', "utf-8")
    arguments = ["check", "prices", input_path, "--column", "price=Asking", "--output", output_path]
    result = CliRunner().invoke(app, list(map(str, [*arguments, "-w", tmp_path])), catch_exceptions=False)
    assert "2 read: 2 accepted" in result.output
    assert "Engine  number" in result.output
    assert output_path.read_text("utf-8-sig") == "Model,Engine,price\nka,1248.0,8000.0\nka,,9500.0\n"
    assert not (tmp_path / "state").exists()

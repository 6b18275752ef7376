import pytest

from fastframes._cli import main


@pytest.fixture
def run(capsys):
    """Run the command and return its output or, if it should fail, its error."""

    def run(*arguments, status=0):
        try:
            result = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            result = exit.code
        output = capsys.readouterr()
        assert result == status, output.err
        return output.err if status else output.out

    return run

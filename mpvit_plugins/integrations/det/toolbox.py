from ..toolbox import Toolbox

TOOLBOX = Toolbox

//! Every pipeline of the cookbook runs, and shows what the cookbook says.

use crate::support::*;

#[test]
fn every_recipe_works() {
    need!(can_sample(), SAMPLING);
    let page = std::fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    let recipes: Vec<&str> =
        page.split("```sh\n").skip(1).map(|it| it.split("```").next().unwrap()).collect();
    assert!(recipes.len() > 10);
    let shell = Shell::with_split("");
    shell.run("mv split app");
    for recipe in recipes {
        let mut shown = shell.out(&format!("set -e\n{recipe}"));
        for line in recipe.lines() {
            let Some((command, expected)) = line.split_once("# shows ") else { continue };
            if let Some((_, file)) = command.split_once(" -o ") {
                shown += &shell.out(&format!("cat {file}"));
            }
            assert!(shown.contains(expected), "{line}\n{shown}");
        }
    }
}

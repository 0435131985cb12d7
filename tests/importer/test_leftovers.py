from sidecar.harnesses.dsh.plugins.leftovers import installed_plugins


def names(home):
    return [leftover.name for leftover in installed_plugins(home)]


def test_each_installed_plugin_comes_with_the_way_to_remove_it(sample, run_import):
    said = run_import()

    assert f"dsh-plugin-continue-on-limit: delete its row at {sample}/cordis.patch.yml:2" in said
    assert "dsh-change-budget: run `dsh plugin --profile web remove dsh-change-budget`" in said
    assert "dsh-turnkeeper: run `dsh plugin --profile web remove dsh-turnkeeper`" in said


def test_settings_and_data_that_a_removed_plugin_left_do_not_count(sample):
    (sample / "cordis.patch.yml").write_text("[]")
    (sample / "profiles/web/package.json").write_text('{"dsh": {"profile": {"bundles": []}}}')
    assert names(sample) == []


def test_a_disabled_plugin_does_not_count_unless_a_later_row_enables_it(sample):
    (sample / "profiles/web/cordis.patch.yml").write_text(
        "- {id: turnkeeper, disabled: true}\n- {id: change-budget, disabled: true}\n"
    )
    (sample / "cordis.patch.yml").write_text("- {id: change-budget, disabled: false}")
    assert names(sample) == ["dsh-change-budget"]


def test_a_plugin_that_is_loaded_from_a_checkout_is_found(home):
    (home / "cordis.patch.yml").write_text("- insert: [{id: meter, name: /src/dsh-turnkeeper/index.js}]")
    assert names(home) == ["dsh-turnkeeper"]


def test_a_profiles_name_is_quoted_for_the_shell(sample):
    (sample / "profiles/web").rename(sample / "profiles/my web; x")
    assert "--profile 'my web; x' remove" in installed_plugins(sample)[-1].remedy


def test_missing_and_damaged_files_hide_no_other_plugin(sample, tmp_path):
    (sample / "cordis.patch.yml").write_text("- [")
    assert names(sample) == ["dsh-change-budget", "dsh-turnkeeper"]
    assert names(tmp_path / "nowhere") == []
